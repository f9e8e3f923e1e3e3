"""PodDisruptionBudgets. One that counted the canary's pods would let a drain evict every stable pod.

While there is a canary, the user's budget selects the stable pods alone, and the canary has its own.
"""

from typing import Final

from rules.api.spec import canary_name
from rules.kube.clues import Clues, label_words
from rules.kube.objects import Json, clone, dig, is_deleted, labels_of, mapping_at, mappings_at, name_of
from rules.marks import CANARY_LABEL, template_of
from rules.release.model.actions import Create, Delete, Update, Write
from rules.release.model.context import ReleaseContext
from rules.release.model.field_owners import handed_back, has_owners_to_restore, receipt_clues, with_receipt
from rules.release.model.observed import Observed
from rules.release.model.records import of_workload
from rules.release.model.stable import stable_data
from rules.release.pods import evictions
from rules.release.pods.canary_objects import canary_metadata
from rules.workloads.stable_template import noted_stable

# A second value in the selector's term, which tells it from one that the user wrote.
SIGNATURE: Final = "added-by-tidegate"


def _term(mark: str) -> Json:
    return {"key": CANARY_LABEL, "operator": "NotIn", "values": [mark, SIGNATURE]}


def excluded_by(budget: Json) -> list[str]:
    """The Rollouts whose canaries Tidegate has taken out of a budget. Several may share one."""
    terms = mappings_at(budget, "spec", "selector", "matchExpressions")
    return [values[0] for term in terms if (values := term.get("values")) and term == _term(values[0])]


def excluding(budget: Json, marks: list[str]) -> Json:
    """The budget without the canaries of exactly these Rollouts."""
    result = clone(budget)
    # With no selector, a budget selects no pod.
    if (selector := dig(result, "spec", "selector")) is None or sorted(marks) == sorted(excluded_by(budget)):
        return result
    added = list(map(_term, excluded_by(budget)))
    terms = [term for term in selector.pop("matchExpressions", []) if term not in added]
    if terms := terms + list(map(_term, sorted(marks))):
        selector["matchExpressions"] = terms
    return result


def clues_of(budget: Json) -> Clues:
    marks = filter(None, (*excluded_by(budget), labels_of(budget).get(CANARY_LABEL), name_of(budget)))
    selector = dig(budget, "spec", "selector")
    pods = [] if selector is None else [label_words(mapping_at(selector, "matchLabels"))]
    return (*((mark,) for mark in marks), *pods, *receipt_clues(budget))


def words_of(seen: Observed) -> set[str]:
    """For the budgets that cover a pod or template of the workload, or have its mark or its canary's name."""
    templates = [seen.workload or {}, *(each.data for each in seen.revisions)]
    templates += [record["data"] for record in of_workload(seen)]
    templates += [noted.data] if (noted := noted_stable(seen.workload)) else []
    pods = (*seen.pods, *(mapping_at(each, "spec", "template") for each in templates))
    words = {word for pod in pods for word in label_words(labels_of(pod))}
    return {seen.mark, canary_name(name_of(seen.workload)), *words}


def split(context: ReleaseContext) -> Write | None:
    seen = context.seen
    if seen.workload is None:
        return None
    stable_labels = labels_of(template_of(stable_data(context) or seen.workload))
    covering = evictions.covering(seen.budgets, stable_labels)
    for budget in covering:
        if write := _exclude(seen, budget, {*excluded_by(budget), seen.mark}):
            return write
    name = canary_name(name_of(seen.workload))
    if not covering or name in map(name_of, seen.budgets):
        return None
    # Counted from the other end, a canary of one pod could never be evicted, and would stop every drain.
    spec = {
        "selector": {"matchLabels": {CANARY_LABEL: seen.mark}},
        "maxUnavailable": covering[0]["spec"].get("maxUnavailable", 1),
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    metadata = canary_metadata(seen, seen.workload, context.release.revision, like=covering[0])
    return Create(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}
    )


def join(seen: Observed) -> Write | None:
    # A pod under two budgets cannot be evicted, so the canary's goes first.
    for budget in sorted(seen.budgets, key=seen.made, reverse=True):
        if seen.made(budget) and not is_deleted(budget):
            return Delete(budget)
        if write := _exclude(seen, budget, set(excluded_by(budget)) - {seen.mark}):
            return write
    return None


def _exclude(seen: Observed, budget: Json, marks: set[str]) -> Write | None:
    if has_owners_to_restore(budget):
        return Update(handed_back(budget))
    desired = excluding(budget, list(marks))
    return None if desired == budget else Update(with_receipt(budget, desired, [seen.mark]))
