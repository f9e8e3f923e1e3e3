"""The marks that a release leaves on objects while it runs, and the edits that set and clear them."""

import hashlib
from enum import StrEnum
from typing import Any, Final

import msgspec

from rules.changes import service_change
from rules.config.hashing import unstamped
from rules.config.names import CANARY_OF, HASH, HOLD, RELEASE_MANAGER, ROLLOUT
from rules.gate import ungated
from rules.kube.containers import containers_in
from rules.kube.objects import (
    Json,
    annotations_of,
    clone,
    dig,
    labels_of,
    mapping_at,
    mappings_at,
    with_entries,
    with_value,
)
from rules.workloads import WORKLOAD_KINDS, kind_of
from rules.workloads.base import LEFT_PAUSED_ANNOTATION
from rules.workloads.stable_template import STABLE_ANNOTATION

# Labels, not annotations: webhooks select on them, and Kubernetes copies a Deployment's annotations to
# its ReplicaSets, whence `kubectl rollout undo` would bring stale ones back.
ROLLOUT_LABEL: Final = ROLLOUT
HOLD_LABEL: Final = HOLD
CANARY_LABEL: Final = CANARY_OF
REVISION_LABEL: Final = "tidegate.dev/revision"
RECORD_LABEL: Final = "tidegate.dev/revision-of"
TEMPLATE_HASH_LABEL: Final = "pod-template-hash"
FINALIZER: Final = "tidegate.dev/release"
FIELD_MANAGER: Final = RELEASE_MANAGER
# Each is followed by a Rollout's mark, on the pods that a Service is to select where no hash will do.
MEMBER_PREFIXES: Final = ("stable.tidegate.dev/", "new.tidegate.dev/", "staying.tidegate.dev/")
MEMBER: Final = "true"

_PIN_LABELS: Final = {kind.hash_label for kind in WORKLOAD_KINDS.values()}
_MAX_LABEL_VALUE: Final = 63


class Hold(StrEnum):
    HELD = "held"
    PROMOTING = "promoting"


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:10]


def label_value(rollout_name: str) -> str:
    """A Rollout's name, shortened if it is too long for a label."""
    if len(rollout_name) <= _MAX_LABEL_VALUE:
        return rollout_name
    return f"{rollout_name[:52]}x{digest(rollout_name)}"


def may_be_shortened(mark: str) -> bool:
    return len(mark) == _MAX_LABEL_VALUE


def template_of(workload: Json) -> Json:
    """The pod template of a workload or ReplicaSet, in a form in which the two compare."""
    template = mapping_at(ungated(workload), "spec", "template")
    labels = {key: value for key, value in labels_of(template).items() if key != TEMPLATE_HASH_LABEL}
    metadata = {**mapping_at(template, "metadata"), "labels": labels}
    return _with_claims(
        {**template, "metadata": {key: value for key, value in metadata.items() if value}}, {}
    )


def _with_claims(template: Json, empty_fields: Json) -> Json:
    """With just these null fields in the metadata of each ephemeral volume's claim."""
    path = ("ephemeral", "volumeClaimTemplate", "metadata")

    def printed(volume: Json) -> Json:
        metadata = {key: value for key, value in mapping_at(volume, *path).items() if value is not None}
        return with_value(volume, path, metadata | empty_fields) if dig(volume, *path[:2]) else volume

    volumes = mappings_at(template, "spec", "volumes")
    if not any("ephemeral" in each for each in volumes):
        return template
    return with_value(template, ("spec", "volumes"), list(map(printed, volumes)))


def revision_of(workload: Json) -> str:
    return digest(template_of(workload))


def template_digest_of(workload: Json) -> str:
    """The same for two revisions that differ in their config alone."""
    return digest(unstamped(template_of(workload)))


def former_digests_of(workload: Json) -> dict[str, str]:
    """The two digests above, by those that d7af3b4 stored for the same template before Kubernetes 1.34."""
    template = template_of(workload)
    if (former := _with_claims(template, {"creationTimestamp": None})) == template:
        return {}
    return {digest(former): digest(template), digest(unstamped(former)): digest(unstamped(template))}


def reload_hash_of(workload: Json) -> str:
    return annotations_of(template_of(workload)).get(HASH, "")


def images_of(workload: Json) -> list[str]:
    return list(dict.fromkeys(str(container.get("image")) for container in containers_in(workload)))


def is_paused(workload: Json | None) -> bool:
    return workload is not None and kind_of(workload).is_paused(workload)


def hold_of(workload: Json | None) -> str | None:
    return labels_of(workload).get(HOLD_LABEL)


def is_held(workload: Json | None) -> bool:
    """Paused by Tidegate, as opposed to by its owner."""
    return is_paused(workload) and hold_of(workload) is not None


def labelled(obj: Json, labels: dict[str, str | None]) -> Json:
    """A copy with these labels set; None removes one."""
    return with_entries(obj, "labels", labels)


def with_hold(workload: Json, mark: str | None, hold: str | None, *, paused: bool) -> Json:
    result = labelled(workload, {ROLLOUT_LABEL: mark, HOLD_LABEL: hold and str(hold)})
    if not hold:
        annotations_of(result).pop(STABLE_ANNOTATION, None)
    return kind_of(result).paused(result) if paused else kind_of(result).resumed(result)


def left_paused(workload: Json, template_digest: str | None) -> Json:
    """A copy with the note that a Rollout left it paused, or with None, without."""
    result = clone(workload)
    if template_digest:
        result["metadata"]["annotations"] = annotations_of(result) | {LEFT_PAUSED_ANNOTATION: template_digest}
    else:
        annotations_of(result).pop(LEFT_PAUSED_ANNOTATION, None)
    return result


def pin_of(service: Json | None) -> dict[str, str]:
    """The part of the selector that chooses one revision's pods."""
    return {
        key: value for key, value in mapping_at(service, "spec", "selector").items() if key in _PIN_LABELS
    }


def member_labels(mark: str) -> list[str]:
    """The keys for the stable side, for the new, and for all pods but those that drain."""
    return [prefix + mark for prefix in MEMBER_PREFIXES]


def pins_of(service: Json | None, mark: str) -> dict[str, str]:
    """What one release has put in the selector. A hash is of the release whose label the Service has."""
    selector = mapping_at(service, "spec", "selector")
    by_hash = pin_of(service) if labels_of(service).get(ROLLOUT_LABEL) == mark else {}
    return by_hash | {key: selector[key] for key in member_labels(mark) if key in selector}


def pinners_of(service: Json | None) -> set[str]:
    keys = (key for key in mapping_at(service, "spec", "selector") if key.startswith(MEMBER_PREFIXES))
    return set(
        filter(None, [labels_of(service).get(ROLLOUT_LABEL), *(key.partition("/")[2] for key in keys)])
    )


def all_pins_of(service: Json | None) -> dict[str, str]:
    return {key: value for mark in pinners_of(service) for key, value in pins_of(service, mark).items()}


def pinned(service: Json, mark: str, pin: dict[str, str]) -> Json:
    result = labelled(service, {ROLLOUT_LABEL: mark})
    # With no selector the owner manages the endpoints, and a pin would take them over.
    if selector := mapping_at(result, "spec", "selector"):
        selector |= pin
    return result


def unpinned(service: Json) -> Json:
    result = labelled(service, {ROLLOUT_LABEL: None})
    if (selector := own_selector(service)) != mapping_at(service, "spec", "selector"):
        result["spec"]["selector"] = selector
    return result


def own_selector(service: Json | None) -> dict[str, str]:
    """Without a pin."""
    pins = pin_of(service) | all_pins_of(service)
    own = {key: value for key, value in mapping_at(service, "spec", "selector").items() if key not in pins}
    # While a change waits, the pin may have been the whole selector.
    change = service_change(service) if service and not own else None
    return dict(change.live.selector) if change else own
