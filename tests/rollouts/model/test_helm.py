"""An upgrade that Helm has given up is not promoted, and the next one tries again."""

import pytest

from rules.release import helm, verbs
from rules.release.model.context import STEP_TASKS
from rules.release.status.history import note_applier
from rules.release.status.readiness import set_pending
from rules.views.gauge import series_of
from tests.rollouts.model.app import APPROVAL, App, Part
from tests.rollouts.model.kubernetes import clone


class Upgrade:
    """Helm's record, as the webhook takes it."""

    def __init__(self, app, status="pending-upgrade", manager="Helm"):
        self.app = app
        labels = {"name": "shop", "version": "2", "status": status}
        managed = [{"manager": manager}]
        self.secret = {
            "metadata": {"labels": labels, "creationTimestamp": app.now.isoformat(), "managedFields": managed}
        }
        for part in app:
            part.ask(self._start, part)

    def _start(self, status, part):
        if helm.note_start(status, self.secret, [], part.now):
            set_pending(status, part.now, part.get("Deployment"), [])

    def ship(self, image):
        for part in self.app:
            ship(part, image)
        return self

    def fail(self):
        self.secret["metadata"]["labels"]["status"] = "failed"
        for part in self.app:
            part.ask(helm.note_end, self.secret, part.now)


def ship(part, image):
    stored = clone(part.get("Deployment"))
    part.ship(image)
    part.ask(note_applier, stored, part.get("Deployment"), "ci", part.now)
    part.ask(set_pending, part.now, stored, [])


def is_paused(part):
    return part.status.current_step_state == "StepPaused" and part.status.release


def timed_out(*parts, **options):
    app = App(*parts)
    upgrade = Upgrade(app, **options).ship("web:2")
    app.run(until=lambda: is_paused(parts[0]))
    upgrade.fail()
    app.run()
    return app


def test_a_group_is_aborted_and_comes_back_whole_with_the_next_upgrade():
    app = timed_out(Part("web", group="shop"), Part("api", group="shop", after=["web"]))
    assert [each.images for each in app] == [{"web:0"}] * 2
    assert app.parts["web"].reason == "UpgradeFailed" and not app.parts["web"].status.aborted_images
    Upgrade(app)
    app.run()
    assert [(each.images, each.status.failed_upgrade) for each in app] == [({"web:2"}, None)] * 2


def test_the_team_is_alerted_as_of_any_release_that_no_person_ended():
    timed_out(web := Part("web"))
    assert series_of(web.get("Rollout"), None, None, "team").state == "Failed"


def test_the_next_upgrade_starts_no_pod_of_a_template_that_it_replaces():
    app = timed_out(web := Part("web"))
    upgrade = Upgrade(app)
    app.run(3)
    upgrade.ship("web:3")
    app.run()
    assert [each.images for each in web.status.history] == [["web:2"], ["web:3"]] and web.images == {"web:3"}


def test_a_rollback_tries_nothing_again():
    app = timed_out(web := Part("web"))
    Upgrade(app, "pending-rollback")
    app.run()
    assert web.reason == "UpgradeFailed"


def test_a_persons_retry_stands():
    app = timed_out(web := Part("web"))
    web.ask(verbs.retry)
    app.run()
    assert web.images == {"web:2"}


def test_the_next_upgrade_lifts_no_other_rejection():
    app = App(web := Part("web", APPROVAL))
    upgrade = Upgrade(app).ship("web:2")
    app.run(until=lambda: is_paused(web))
    web.ask(verbs.abort)
    upgrade.fail()
    app.run()
    Upgrade(app)
    app.run()
    assert (web.reason, web.status.failed_upgrade) == ("Aborted", None)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_half_applied_upgrade_is_not_released_but_a_later_apply_is(is_frozen):
    app = App(web := Part("web"))
    app.freeze(is_frozen)
    Upgrade(app).ship("web:2").fail()
    app.run(60)
    app.freeze(False)
    app.run(until=lambda: web.images != {"web:0"} or web.reason == "UpgradeFailed")
    assert web.images == {"web:0"}
    ship(web, "web:3")
    app.run()
    assert web.images == {"web:3"}


def test_an_apply_that_replaces_a_failed_upgrade_before_it_starts_is_released():
    app = App(web := Part("web"))
    app.freeze()
    Upgrade(app).ship("web:2").fail()
    app.run(60)
    ship(web, "web:3")
    app.freeze(False)
    app.run()
    assert web.images == {"web:3"}


def test_an_earlier_upgrades_release_goes_on():
    app = App(web := Part("web"))
    Upgrade(app).ship("web:2")
    app.run(until=lambda: is_paused(web))
    Upgrade(app).fail()
    app.run()
    assert (web.images, web.status.failed_upgrade) == ({"web:2"}, None)


def test_a_promotion_that_has_begun_is_finished():
    app = App(web := Part("web"))
    upgrade = Upgrade(app).ship("web:2")
    app.run(until=lambda: web.status.release and web.status.release.task not in STEP_TASKS)
    upgrade.fail()
    app.run()
    assert (web.images, web.status.failed_upgrade) == ({"web:2"}, None)


def test_flux_may_mark_an_upgrade_as_failed():
    timed_out(web := Part("web"), manager="helm-controller")
    assert web.images == {"web:2"}


def test_on_persistent_data_the_release_halts_and_the_next_upgrade_resumes_it():
    app = timed_out(web := Part("web", data=True))
    assert web.images == {"web:2"} and "Helm gave up" in web.status.release.halt.cause
    Upgrade(app)
    app.run()
    assert web.status.last_outcome == "Promoted"


@pytest.mark.parametrize("since", ["nothing", "another apply", "a retry", "helm's success", "helm's timeout"])
def test_a_failure_is_repeated_only_while_its_own_rejection_stands(since):
    app = App(web := Part("web", APPROVAL))
    upgrade = Upgrade(app).ship("web:2")
    app.run(until=lambda: is_paused(web))
    upgrade.fail() if since == "helm's timeout" else web.ask(verbs.abort)
    app.run()
    status = "deployed" if since == "helm's success" else "failed"
    previous = {"metadata": {"labels": {"status": status}, "managedFields": [{"time": web.now.isoformat()}]}}
    app.run(5)
    if since == "another apply":
        ship(web, "web:bad")
    elif since == "a retry":
        web.ask(verbs.retry)
    app.run()
    assert bool(helm.rejected_in(previous, [web.get("Rollout")])) == (since == "nothing")
