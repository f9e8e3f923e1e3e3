"""The pods behind the Services of a workload: its stable ones, its new ones, and other owners'."""

from collections.abc import Iterable
from itertools import filterfalse

from rules.changes import service_change, waits_for
from rules.kube.clues import Clues, fits, label_words
from rules.kube.objects import Json, dig, is_deleted, is_ready, labels_of, name_of
from rules.kube.pods import has_ended
from rules.kube.services import Aim, aim_of
from rules.marks import CANARY_LABEL, REVISION_LABEL, ROLLOUT_LABEL, own_selector, pinners_of, template_of
from rules.release.model.context import ReleaseContext
from rules.release.model.field_owners import receipt_clues
from rules.release.model.observed import Observed
from rules.release.pods import pods_of
from rules.workloads import kind_of


def live_aim(service: Json) -> Aim:
    """Without the pins of releases."""
    aim = aim_of(service)
    return Aim(own_selector(service), aim.target_ports) if ROLLOUT_LABEL in labels_of(service) else aim


def aims_of(service: Json) -> list[Aim]:
    """All under which it has led to pods, or is to. The one that its owner wants comes first."""
    change = service_change(service)
    return list(filter(None, (change.wanted, change.new, change.serving))) if change else [live_aim(service)]


def concerns(seen: Observed, service: Json) -> bool:
    """Whether a Service leads to the workload's pods, or bears the Rollout's marks."""
    clues = clues_of(service)
    return any(fits(clues, words) for words in words_of(seen))


def words_of(seen: Observed) -> list[set[str]]:
    """The Rollout's mark, and the labels of each revision that has pods."""
    own = (labels_of(template_of(each.data)) for each in seen.revisions if each.size)
    return [{seen.mark}, *(set(label_words(labels)) for labels in own)]


def clues_of(service: Json) -> Clues:
    marks = tuple((mark,) for mark in sorted(marks_on(service)))
    if CANARY_LABEL in labels_of(service) or dig(service, "spec", "type") == "ExternalName":
        return marks
    selector = label_words(live_aim(service).selector)
    return (*marks, *([selector] if selector else ()), *receipt_clues(service))


def marks_on(obj: Json) -> set[str]:
    """Of the releases that have pinned a Service, or made a change wait."""
    return {*pinners_of(obj), waits_for(obj)} - {""}


def running(pods: Iterable[Json]) -> list[Json]:
    return [pod for pod in pods if not (is_deleted(pod) or has_ended(pod))]


def ready(pods: Iterable[Json]) -> list[Json]:
    return list(filter(is_ready, pods))


def stable_hash(context: ReleaseContext) -> str:
    release = context.status.release
    stable = None if release else pods_of(context).stable
    return release.stable_revision if release else stable.hash if stable else ""


def stable_template(context: ReleaseContext) -> Json:
    stable = pods_of(context).stable
    return template_of(stable.data) if stable else {}


def stable_pods(context: ReleaseContext) -> list[Json]:
    kind, wanted = kind_of(context.seen.workload), stable_hash(context)
    own = filterfalse(context.seen.made, context.seen.pods)
    return running(pod for pod in own if wanted and kind.hash_of_pod(pod) == wanted)


def pods_at(context: ReleaseContext, revision: str) -> list[Json]:
    """The canary's and the workload's own. A canary that is about to make room does not count."""
    seen, release = context.seen, context.status.release
    canary = [] if release and release.needs_room else seen.canary_pods
    own = seen.by_revision.get(revision)
    label = release.revision_label if release and release.revision == revision else revision
    pods = [pod for pod in canary if labels_of(pod).get(REVISION_LABEL) == label]
    return running([*pods, *(own.pods if own else ())])


def other_owners_pods(context: ReleaseContext) -> list[Json]:
    """A Deployment's selector may find another's pods too, and those of a ReplicaSet that it has deleted."""
    seen, kind = context.seen, kind_of(context.seen.workload)
    stable, found = stable_hash(context), set(map(name_of, seen.pods))

    def is_own(pod: Json) -> bool:
        is_stable = bool(stable) and kind.hash_of_pod(pod) == stable
        return seen.made(pod) or is_stable or (name_of(pod) in found and not seen.is_foreign(pod))

    return running(filterfalse(is_own, seen.all_pods))


def approved_pods(context: ReleaseContext) -> list[Json]:
    """Those to which a change of a Service or route may send all requests."""
    others = [pod for pod in other_owners_pods(context) if CANARY_LABEL not in labels_of(pod)]
    own, release = stable_pods(context), context.status.release
    if release and not release.ending and not ready(own) and context.promoted:
        own = running(context.promoted.pods)
    return [*own, *others]
