"""What `explain ns/NAME` says of each workload: what it gets, and what stays unprotected."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final

from rules.config.intent import read_intent
from rules.config.kinds import kind_of
from rules.config.options import Options
from rules.config.references import references
from rules.config.revision import use_of
from rules.config.values import is_copy_name
from rules.config.workload import read_workload
from rules.kube.containers import main_containers, main_containers_in
from rules.kube.objects import Json, mapping_at, mappings_at, name_of, namespace_of
from rules.kube.volumes import claim_names
from rules.marks import ROLLOUT_LABEL, labelled
from rules.protect.choice import Choice
from rules.protect.shapes import Protection, Shape

_IN_EVERY_NAMESPACE: Final = "configmap/kube-root-ca.crt"
_MOST_NAMES: Final = 10
RELEASES: Final = {
    Shape.TRAFFIC: "a canary with a share of the requests",
    Shape.POD_COUNT: "a canary by pod count",
    Shape.REPLACED: "replaced, watched, and put back if it fails",
    Shape.ONE_POD_FIRST: "one pod first",
}


@dataclass(frozen=True)
class Outlook:
    kind: str
    name: str
    # These three are empty for a workload that is left alone.
    shape: str = ""
    policy: str = ""
    rollout: str = ""
    reason: str = ""
    config: list[str] = field(default_factory=list)
    unprotected: list[str] = field(default_factory=list)


def outlook(
    workload: Json, choice: Choice, protection: Protection | None, sources: Collection[str], options: Options
) -> Outlook:
    """`sources` are the namespace's ConfigMaps, as `configmap/NAME`."""
    if protection is None:
        return Outlook(workload["kind"], name_of(workload), reason=choice.note)
    template = mapping_at(workload, "spec", "template")
    used = references(mapping_at(template, "spec"))
    live = _not_followed(labelled(workload, {ROLLOUT_LABEL: name_of(protection.rollout)}), options)
    gaps = [
        *filter(None, [choice.note]),
        *protection.unprotected,
        *(f"{source} is not followed, so a change to it is not released" for source in live),
        *(f"{source} is read through the API, if at all" for source in _named_in(template, sources, used)),
        *_gaps(workload, protection),
    ]
    kept = [source for source in used if source not in live]
    subject = workload["kind"], name_of(workload)
    return Outlook(
        *subject, protection.shape, choice.policy, name_of(protection.rollout), protection.reason, kept, gaps
    )


def unused_note(sources: Sequence[str], workloads: Sequence[Json]) -> str:
    used = {
        source for each in workloads for source in references(mapping_at(each, "spec", "template", "spec"))
    }
    used.add(_IN_EVERY_NAMESPACE)
    unused = [source for source in sources if source not in used and not is_copy_name(source)]
    if not (unused and workloads):
        return ""
    more = f" and {len(unused) - _MOST_NAMES} more" * (len(unused) > _MOST_NAMES)
    names = ", ".join(unused[:_MOST_NAMES]) + more
    return f"No workload refers to {names}. What an app reads through the API is not protected."


def _not_followed(obj: Json, options: Options) -> list[str]:
    kind = kind_of(obj)
    assert kind is not None
    workload = read_workload(obj, kind, namespace_of(obj), read_intent(obj, kind, options)[0])
    uses = {source: use_of(workload, source, None, was_followed=True) for source in workload.references}
    return [source for source, use in uses.items() if isinstance(use, str)]


def _named_in(template: Json, sources: Collection[str], used: Json) -> list[str]:
    containers = main_containers(template)
    words = {
        str(word).replace("=", "/").rpartition("/")[2]
        for each in containers
        for word in (*each.get("args", ()), *(variable.get("value") for variable in mappings_at(each, "env")))
    }
    named = sorted(f"configmap/{word}" for word in words)
    return [source for source in named if source in sources and source not in used]


def _gaps(workload: Json, protection: Protection) -> Iterator[str]:
    containers = main_containers_in(workload)
    if not any("readinessProbe" in each for each in containers):
        yield "it has no readinessProbe, so a pod that starts counts as ready"
    if claim_names(workload) or mappings_at(workload, "spec", "volumeClaimTemplates"):
        yield "once a new image has run on its volume, going back takes `tidegate rollout abort`"
    if protection.shape is Shape.REPLACED:
        yield "a bad version gets all of its requests until it is put back"
