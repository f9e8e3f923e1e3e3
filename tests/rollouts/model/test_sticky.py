"""Seeded sticky releases, with clients that keep their cookies from one release to the next."""

import pytest

from rules.release.traffic import sticky
from rules.routing import cookies
from tests.rollouts import builders
from tests.rollouts.browsers import Browsers
from tests.rollouts.model import trial
from tests.rollouts.model.kubernetes import clone
from tests.rollouts.proxies import gateway_shares

CANARY = "web-canary"
MOVES = trial.EVERYDAY | trial.HOSTILE | {"abort": 4, "retry": 6, "crash_canary": 2, "rename_cookie": 1}


def sticky_rollout(random):
    weights = sorted(random.sample([5, 20, 40, 60, 100], 3), reverse=random.random() < 0.2)
    steps = [{"replicas": "50%", "traffic": f"{weight}%"} for weight in weights]
    return builders.rollout(*steps, sticky={}, style=random.choice(["canary", "blueGreen"]))


class StickyTrial(trial.Trial):
    def __init__(self, seed):
        self.browsers, self.route, self.weight, self.series = Browsers(), None, 0, None
        # The canary's clients of this release, and those of earlier ones, who have not been back.
        self.present, self.former, self.rises = set(), set(), 0
        super().__init__(seed, MOVES)

    def rename_cookie(self):
        name = self.random.choice(["", "side"])
        style = "blueGreen" if self.spec.is_blue_green else "canary"
        self.edit_rollout(lambda spec: spec["strategy"][style].update(sticky={"cookieName": name}))

    def play(self):
        """Half begin with a revision that has had clients, was aborted, and is tried again."""
        if self.random.random() < 0.5:
            for move in (lambda: self.reapply_deployment("web:2")), self.abort:
                move()
                self.cluster.run()
                self.check()
            self.retry()
        return super().play()

    def check(self):
        super().check()
        route, release = self.cluster.get("HTTPRoute"), self.cluster.status.release
        if release is None or (release.ending and not release.routed):
            self.former |= self.present
            self.present = set()
        if route is None or route["spec"] == self.route:
            return
        self.route, weight = clone(route["spec"]), gateway_shares(route).get(CANARY, 0)
        has_cookie, series = "Set-Cookie" in str(route), release and release.cookie and release.cookie.series
        moves = self.browsers.visit(route)
        assert weight - 3 <= self.browsers.on(CANARY) <= weight, "the clients' share is not the weight"
        if has_cookie and series == self.series and 0 < self.weight <= weight:
            assert (CANARY, "web") not in moves, "a client went back to stable"
            self.rises += self.weight < weight
        if has_cookie:
            assert not self.browsers.visit(route), "a client changed sides"
            self.present |= self.browsers.jars_on(CANARY)
        for returning in map(Browsers, self.former):
            returning.visit(route)
            assert returning.on(CANARY) == weight, "the cookie of an earlier release counts"
        self.weight, self.series = weight, series

    def check_rest(self):
        super().check_rest()
        status, route = self.cluster.status, self.cluster.get("HTTPRoute")
        if (
            route
            and status.release
            and 0 < gateway_shares(route).get(CANARY, 0) < 100
            and status.release.routed
        ):
            assert "Set-Cookie" in str(route), "a split has no cookie"
            assert status.canary_traffic.endswith(", sticky")


@pytest.fixture
def play(monkeypatch):
    monkeypatch.setattr(trial, "random_rollout", sticky_rollout)

    def play():
        reasons, rises = set(), 0
        for seed in range(20):
            one = StickyTrial(seed)
            try:
                reasons |= one.play()
            except AssertionError as error:
                raise AssertionError(f"seed {seed}: {error}") from error
            rises += one.rises
        return reasons, rises

    return play


def test_no_interleaving_moves_a_client_for_nothing_or_gives_the_canary_too_many(play):
    reasons, rises = play()
    assert rises >= 5 and {"Promoted", "Aborted", "Superseded", "TrafficWithdrawn"} <= reasons


def test_the_model_notices_a_split_with_no_cookie(play, monkeypatch):
    monkeypatch.setattr(sticky, "follow_weight", lambda _: None)
    with pytest.raises(AssertionError, match="has no cookie"):
        play()


def test_the_model_notices_a_cookie_that_outlasts_its_release(play, monkeypatch):
    monkeypatch.setattr(sticky, "next_cookie", lambda *given: cookies.next_cookie(*given[:-1], ""))
    with pytest.raises(AssertionError, match=r"earlier release counts|share is not the weight"):
        play()
