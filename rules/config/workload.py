"""A workload, reduced to what reload needs."""

import msgspec

from rules.config import names
from rules.config.hashing import HashKey, fingerprint
from rules.config.intent import Intent
from rules.config.kinds import ARGO_ROLLOUT, DEPLOYMENT, Kind
from rules.config.progress import caveat, is_rolling
from rules.config.references import Use, mounted, mounted_classes, references
from rules.config.state import LastRoll, ReloadState, decode_state
from rules.gate import ungated
from rules.kube.objects import Json, annotations_of, dig, labels_of, mapping_at, name_of

# The API server refuses an object whose annotations are larger.
_ANNOTATION_BYTES = 256 * 2**10
_NONE: frozenset[str] = frozenset()


class Workload(msgspec.Struct, frozen=True, gc=False):
    """`refers_to` is the Deployment whose template an Argo Rollout uses; `via` is that Rollout's name.

    `classes` are the SecretProviderClasses that its pods mount, and `mounted` the sources. `rollout` is the
    mark of the Tidegate Rollout that releases it, which may have it `held`.
    """

    kind: Kind
    namespace: str
    name: str
    uid: str
    version: str
    generation: int
    selector: Json
    paused: bool
    intent: Intent
    references: dict[str, Use]
    template: str
    stamp: str
    state: ReloadState | None
    room_for_state: int
    rolling: bool
    caveat: str
    refers_to: str = ""
    via: str = ""
    classes: tuple[str, ...] = ()
    history_limit: int = 0
    mounted: frozenset[str] = frozenset()
    rollout: str = ""
    held: bool = False

    @property
    def keeps(self) -> bool:
        """Whether each of its revisions keeps its config, with no annotation that asks for it."""
        return bool(self.rollout) and self.intent.keeps

    @property
    def last_roll(self) -> LastRoll | None:
        return self.state.last if self.state else None

    def key_among(self, key: HashKey) -> HashKey:
        """The key that its state was made with, if that is still known."""
        return key.called(self.state.key) if self.state else key

    @property
    def subject(self) -> Json:
        """Enough of the object for an Event."""
        metadata = {"namespace": self.namespace, "name": self.name, "uid": self.uid}
        return {"apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": metadata}


def read_workload(obj: Json, kind: Kind, namespace: str, intent: Intent) -> Workload:
    obj = ungated(obj)
    template, metadata, annotations = kind.template_of(obj), mapping_at(obj, "metadata"), annotations_of(obj)
    pod_spec, labels = mapping_at(template, "spec"), labels_of(obj)
    taken = sum(len(key) + len(value.encode()) for key, value in annotations.items() if key != names.STATE)
    return Workload(
        kind=kind,
        namespace=namespace,
        name=name_of(obj),
        uid=metadata.get("uid", ""),
        version=metadata.get("resourceVersion", ""),
        generation=metadata.get("generation", 0),
        selector=mapping_at(obj, "spec", "selector"),
        paused=bool(dig(obj, "spec", "paused")),
        intent=intent,
        references=references(pod_spec),
        template=fingerprint(template),
        stamp=stamp_of(obj, kind),
        state=decode_state(state_text_of(obj)),
        room_for_state=_ANNOTATION_BYTES - taken - len(names.STATE),
        rolling=is_rolling(obj, kind),
        caveat=caveat(obj, kind),
        refers_to=workload_ref_of(obj, kind).get("name", "") if refers_to_a_deployment(obj, kind) else "",
        history_limit=dig(obj, "spec", "revisionHistoryLimit") or 0,
        classes=mounted_classes(pod_spec),
        mounted=mounted(pod_spec) or _NONE,
        rollout=labels.get(names.ROLLOUT, ""),
        held=names.HOLD in labels,
    )


def stamp_of(obj: Json | None, kind: Kind) -> str:
    return annotations_of(kind.template_of(obj)).get(names.HASH, "")


def state_text_of(obj: Json | None) -> str:
    return annotations_of(obj).get(names.STATE, "")


def workload_ref_of(obj: Json, kind: Kind) -> Json:
    return mapping_at(obj, "spec", "workloadRef") if kind is ARGO_ROLLOUT else {}


def refers_to_a_deployment(obj: Json, kind: Kind) -> bool:
    return bool(dig(workload_ref_of(obj, kind), "kind") == DEPLOYMENT.name)


def under(rollout: Workload | None, deployment: Workload) -> Workload:
    """Argo rolls when the Deployment's template changes, so the Rollout's opt-in is carried out there."""
    if rollout is None or not rollout.intent.rules or rollout.refers_to != deployment.name:
        return deployment
    intent = deployment.intent if deployment.intent.explicit else rollout.intent
    windows = rollout.intent.windows if deployment.intent.windows is None else deployment.intent.windows
    intent = msgspec.structs.replace(intent, restart=rollout.intent.restart, windows=windows)
    return msgspec.structs.replace(deployment, via=rollout.name, intent=intent)
