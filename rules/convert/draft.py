"""One Rollout in the making, with the objects that are made or edited beside it."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Final

import msgspec

from rules.api.spec import API_VERSION, KIND, TrafficRouting
from rules.convert.fields import Field, Note, Source
from rules.findings import Path
from rules.kube.mentions import Mentions
from rules.kube.objects import LAST_APPLIED, Json, mapping_at, name_of, namespace_of
from rules.routing import RouteTarget, providers_of

# Tidegate's canary style has no 0%, so a step that is to take no ordinary request matches on this.
_PREVIEW_HEADER: Final = {"name": "X-Tidegate-Preview", "value": "always"}
_SET_BY_THE_CLUSTER: Final = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_PEERS_ANNOTATIONS: Final = (
    LAST_APPLIED,
    "rollout.argoproj.io/",
    "notifications.argoproj.io/",
    "notified.notifications.argoproj.io",
)


class Inputs:
    """All objects that were given, and what has become of those that a finished draft edited."""

    def __init__(self, sources: Sequence[Source], default_namespace: str) -> None:
        self.default_namespace = default_namespace
        self.edited: dict[Source, Json | None] = {}
        # Namespaces in which a Canary has been converted.
        self.with_canary: set[str] = set()
        self._by_kind: dict[tuple[str, str, str], list[Source]] = defaultdict(list)
        self._mentions: dict[tuple[str, str, str], Mentions[Source]] = {}
        for source in sources:
            namespace = "" if source.obj["kind"].startswith("Cluster") else self.namespace_of(source)
            self._by_kind[namespace, *source.group_kind].append(source)

    def namespace_of(self, source: Source) -> str:
        return namespace_of(source.obj) or self.default_namespace

    def mentioning(self, namespace: str, group: str, kind: str, name: str) -> list[Source]:
        if (key := (namespace, group, kind)) not in self._mentions:
            self._mentions[key] = Mentions((source, source.obj) for source in self._by_kind[key])
        return self._mentions[key].of(name)


@dataclass
class DraftCheck:
    check: Json
    origin: Field
    # The steps that wait for approval if the check is lost. None is the last one.
    steps: list[Json | None]
    cron_job: Json | None = None


@dataclass
class Draft:
    source: Source
    inputs: Inputs
    metadata: Json = field(default_factory=dict)
    workload: str = ""
    style: str = "canary"
    spec: Json = field(default_factory=dict)
    strategy: Json = field(default_factory=dict)
    plan: Json = field(default_factory=dict)
    routing: Json = field(default_factory=dict)
    steps: list[Json] = field(default_factory=list)
    checks: list[DraftCheck] = field(default_factory=list)
    intervals: list[int] = field(default_factory=list)
    ends_with_approval: bool = False
    made: list[Json] = field(default_factory=list)
    # None for an object that is to be left out.
    edited: dict[Source, Json | None] = field(default_factory=dict)
    # Other objects' notes and settled fields, as this draft found them.
    _accounts: dict[Source, tuple[list[Note], set[Path]]] = field(default_factory=dict)

    @property
    def namespace(self) -> str:
        return self.inputs.namespace_of(self.source)

    def given(self, group: str, kind: str, mentioning: str) -> list[Source]:
        return self.inputs.mentioning(self.namespace, group, kind, mentioning)

    def find(self, group: str, kind: str, name: str, namespace: str | None = None) -> Source | None:
        """Of several with one name, the last in the same file, or else the last of all."""
        likely = self.inputs.mentioning(self.namespace if namespace is None else namespace, group, kind, name)
        named = [source for source in likely if name_of(source.obj) == name]
        found = max(reversed(named), key=lambda source: source.file == self.source.file, default=None)
        return found and self._touch(found)

    def _touch(self, source: Source) -> Source:
        self._accounts.setdefault(source, (list(source.notes), set(source.settled)))
        return source

    def abandon(self) -> None:
        """Takes back what was said of any object."""
        self.source.notes.clear()
        for source, account in self._accounts.items():
            source.notes, source.settled = account

    def edit(self, source: Source) -> Json:
        """The copy of an input that goes into the output."""
        copy = self.edited.get(source) or deepcopy(self.inputs.edited.get(source) or source.obj)
        self.edited[self._touch(source)] = copy
        return copy

    def new(self, api_version: str, kind: str, name: str, spec: Json, metadata: Json | None = None) -> Json:
        place = {"namespace": namespace} if (namespace := namespace_of(self.source.obj)) else {}
        metadata = {"name": name, **place, **deepcopy(metadata or {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}

    def make(self, obj: Json) -> None:
        """Adds an object, in the place of an input of the same name."""
        if old := self.find(obj["apiVersion"].rpartition("/")[0], obj["kind"], name_of(obj)):
            self.edited[old] = None
            old.root.drop(f"is replaced by the {obj['kind']} that {name_of(self.source.obj)} describes")
        self.made.append(obj)

    def add_step(
        self,
        at: Field,
        replicas: int | str,
        seconds: int | None,
        weight: int = 0,
        matches: Sequence[Json] = (),
    ) -> Json:
        """With no `seconds` it waits for approval. With no `weight` or `matches` it takes no traffic."""
        step: Json = {"replicas": self._no_fewer_than_before(at, replicas)}
        if not self.routing:
            if not weight:
                at.note(
                    "changed", "has no route to keep requests from the new pods, so they take their share"
                )
        elif (matches or not (weight or self.style == "blueGreen")) and not self._can_match():
            step["traffic"] = "0%" if self.style == "blueGreen" else "1%"
            at.note(
                "changed", f"sends {step['traffic']} of all requests, for its router cannot choose by header"
            )
        elif matches:
            step["matches"] = deepcopy(list(matches))
        elif weight or self.style == "blueGreen":
            step["traffic"] = f"{weight}%"
        else:
            step["matches"] = [{"headers": [dict(_PREVIEW_HEADER)]}]
            header = "{name}: {value}".format_map(_PREVIEW_HEADER)
            at.note("changed", f"becomes a step whose new pods get only requests with the header `{header}`")
        if seconds is not None:
            step["pause"] = {"duration": seconds}
        self.steps.append(step)
        return step

    def _can_match(self) -> bool:
        target = RouteTarget(routing=msgspec.convert(self.routing, TrafficRouting))
        return all(each.abilities.matches for each in providers_of(target))

    def _no_fewer_than_before(self, at: Field, replicas: int | str) -> int | str:
        before: int | str = self.steps[-1]["replicas"] if self.steps else replicas
        if type(before) is type(replicas) and int(str(replicas).rstrip("%")) < int(str(before).rstrip("%")):
            at.note("changed", f"keeps the {before} of pods of the step before, for a canary cannot shrink")
            return before
        return replicas

    def lose_gate(self, at: Field, why: str, step: Json | None = None) -> None:
        """Drops something that could stop a release. A person takes its place, so nothing goes unjudged."""
        at.drop(f"{why}; {'its' if step else 'the last'} step waits for approval instead")
        if step:
            step.pop("pause", None)
        else:
            self.ends_with_approval = True

    def rollout(self) -> Json:
        if self.ends_with_approval:
            self.steps[-1].pop("pause", None)
        plan: Json = {"enableExtraWorkloadForCanary": True} if self.style == "canary" else {}
        plan |= (
            self.plan | {"steps": self.steps} | ({"trafficRoutings": [self.routing]} if self.routing else {})
        )
        spec = {
            "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.workload},
            **self.spec,
            "strategy": self.strategy | {self.style: plan},
        }
        if self.checks:
            interval = {"interval": f"{min(*self.intervals, 3600)}s"} if self.intervals else {}
            spec["analysis"] = interval | {"checks": [each.check for each in self.checks]}
        return self.new(API_VERSION, KIND, name_of(self.source.obj), spec, self.metadata)


def take_identity(root: Field) -> None:
    """Accounts for what says which object this is, and for what a cluster wrote on it."""
    for each in (root["apiVersion"], root["kind"], root["metadata"]["namespace"]):
        each.take("")
    root["metadata"]["name"].required("")
    for each in (root["status"], *(root["metadata"][key] for key in _SET_BY_THE_CLUSTER)):
        each.drop("was written by the cluster")


def take_metadata(metadata: Field) -> Json:
    """Labels and annotations, without those that speak of the peer's object."""
    kept: Json = {}
    for part in ("labels", "annotations"):
        for key, value in metadata[part].entries():
            if key.startswith(_PEERS_ANNOTATIONS):
                value.drop("belongs to the old object")
            else:
                kept.setdefault(part, {})[key] = value.take("")
    return kept


def editable(obj: Json, *path: str) -> Json:
    """The mapping at `path`, put there if need be."""
    for key in path:
        obj[key] = mapping_at(obj, key)
        obj = obj[key]
    return obj
