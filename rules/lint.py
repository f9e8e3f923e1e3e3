"""The webhooks' rules, applied to a set of objects with no cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from rules.api import policy, shared_routing
from rules.api.shared_routing import is_traffic_routing
from rules.api.spec import API_VERSION, GROUP, KIND, RolloutSpec, canary_service_name
from rules.findings import Finding, error, warning
from rules.kube.mentions import Mentions
from rules.kube.objects import Json, annotations_of, labels_of, mapping_at, name_of, namespace_of
from rules.kube.volumes import claim_names
from rules.node_ports.lint import check_policies
from rules.release.model.members import reached
from rules.reload.lint import check_reload
from rules.routing import ROUTE_KINDS
from rules.routing.base import RelatedKind
from rules.routing.policies import ACCESS_POLICIES
from rules.routing.scripts.calls import NO_SCRIPTS, Answer, Call, scripts_among
from rules.routing.services import SERVICE_POLICIES
from rules.validation import (
    Neighbours,
    argo,
    check_spec,
    is_rollout,
    kruise,
    references,
    related_kinds,
)
from rules.validation.breakage import Served, check_breakage
from rules.validation.neighbours import Key, further_kinds
from rules.validation.order import names_before
from rules.validation.policy import check_policy
from rules.validation.shape import read_spec
from rules.validation.tidegate import is_name
from rules.workloads import WORKLOAD_KINDS

# Related kinds of which a Rollout gets only the objects that mention what it names, or a wildcard host.
_ONE_FOR_EACH_APP = {"Service", "Ingress", *(each.kind for each in (*SERVICE_POLICIES, *ACCESS_POLICIES))}


def as_stored(obj: Json, default_namespace: str) -> Json:
    """The object as a webhook would see it: in a namespace, and without its null fields."""
    stored: Json = _without_nulls(obj)
    if not namespace_of(stored) and isinstance(stored.get("metadata"), dict):
        stored["metadata"]["namespace"] = default_namespace
    return stored


def check_nulls(written: Json) -> Iterator[Finding]:
    """Where null and {} mean the opposite. No webhook sees the null."""
    is_ours = str(written.get("apiVersion")).startswith(f"{GROUP}/")
    for style, plan in mapping_at(written, "spec", "strategy").items() if is_ours else ():
        if isinstance(plan, dict) and plan.get("sticky", {}) is None:
            yield warning(
                ("spec", "strategy", style, "sticky"), None, "is empty, and so off; write sticky: {}"
            )


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _group_of(obj: Json) -> str:
    return str(obj["apiVersion"]).rpartition("/")[0]


class Bundle:
    """The objects that were given together. Of two with one name the later counts, as in an apply."""

    def __init__(
        self, objects: Sequence[Json], answer: Callable[[Call], Answer | None] = NO_SCRIPTS.answer
    ) -> None:
        self._scripts = scripts_among([obj for obj in objects if obj["kind"] == "ConfigMap"], answer)
        self._by_kind: dict[tuple[str, str, str], dict[str, Json]] = defaultdict(dict)
        self._claims: dict[tuple[str, Key], list[Json]] = defaultdict(list)
        self._anywhere: dict[tuple[str, str], dict[str, Json]] = defaultdict(dict)
        self._mentions: dict[tuple[str, str, str], Mentions[Json]] = {}
        self._served: dict[str, Served] = {}
        for obj in objects:
            self._anywhere[_group_of(obj), obj["kind"]][name_of(obj)] = obj
            self._by_kind[namespace_of(obj), _group_of(obj), obj["kind"]][name_of(obj)] = obj
        for named in self._by_kind.values():
            for obj in named.values():
                if is_rollout(obj) and obj["apiVersion"] != argo.API_VERSION:
                    for ref in references(obj):
                        self._claims[namespace_of(obj), ref.key].append(obj)

    def check(self, obj: Json) -> list[Finding]:
        findings = list(_check_identity(obj))
        if is_rollout(obj) or is_traffic_routing(obj):
            findings += check_spec(obj, self.neighbours_of(obj))
        elif policy.is_policy(obj):
            findings += check_policy(obj)
        sources = {kind.lower(): self._named(obj, "", kind) for kind in ("ConfigMap", "Secret")}
        findings += self._breakage(obj)
        return [*findings, *check_reload(obj, sources), *check_policies(obj)]

    def _breakage(self, obj: Json) -> Iterator[Finding]:
        if (namespace := namespace_of(obj)) not in self._served:
            routes = dict.fromkeys((kind.api_version.rpartition("/")[0], kind.kind) for kind in ROUTE_KINDS)
            self._served[namespace] = Served(
                [each for kind in routes for each in self._named(obj, *kind).values()],
                list(self._named(obj, "", "Service").values()),
                [each for kind in WORKLOAD_KINDS for each in self._named(obj, "apps", kind).values()],
            )
        policies = self._named(obj, "networking.k8s.io", "NetworkPolicy")
        return check_breakage(obj, self._served[namespace], list(policies.values()))

    @property
    def policies(self) -> dict[str, Json]:
        return self._anywhere[GROUP, policy.KIND]

    def neighbours_of(self, rollout: Json) -> Neighbours:
        """An object counts as missing only if others of its kind were given: a slip in its name is likely."""
        refs = references(rollout)
        objects = {
            ref.key: named.get(ref.name)
            for ref in refs
            if (named := self._named(rollout, ref.group, ref.kind))
        }
        claimants = (self._claims.get((namespace_of(rollout), ref.key), []) for ref in refs)
        others = {id(other): other for each in claimants for other in each}
        ours = self._named(rollout, GROUP, KIND)
        for name in reached(name_of(rollout), lambda each: names_before(ours.get(each))):
            # With a name that is unknown, any other shows that Rollouts were given.
            others |= {
                id(each): each for each in ([ours[name]] if name in ours else islice(ours.values(), 2))
            }
        names = [*(name for ref in refs for name in (ref.name, canary_service_name(ref.name))), "*"]
        if not any(ref.kind == "Service" for ref in refs):
            # A Service that is not named can still select the pods.
            templates = (mapping_at(obj, "spec", "template") for obj in objects.values())
            names += [str(value) for template in templates for value in labels_of(template).values()]
        kinds = dict.fromkeys([*related_kinds(rollout), *further_kinds(rollout, objects)])
        related = [obj for kind in kinds for obj in self._of_kind(rollout, kind, names)]
        shared = self._traffic_routings(rollout)
        looked = "among those given for its namespace"
        volumes = self._named(rollout, "", "PersistentVolumeClaim")
        used = (name for obj in objects.values() for name in claim_names(obj or {}))
        claims = [volumes[name] for name in used if name in volumes]
        return Neighbours(
            objects,
            list(others.values()),
            looked,
            related,
            self._scripts,
            shared,
            claims,
            self.policies or None,
        )

    def _of_kind(self, beside: Json, kind: RelatedKind, names: Sequence[str]) -> list[Json]:
        group = kind.api_version.rpartition("/")[0]
        if not kind.namespaced:
            return list(self._anywhere[group, kind.kind].values())
        if kind.kind in _ONE_FOR_EACH_APP:
            return self._mentioning(beside, group, kind.kind, names)
        return list(self._named(beside, group, kind.kind).values())

    def _mentioning(self, beside: Json, group: str, kind: str, names: Sequence[str]) -> list[Json]:
        if (key := (namespace_of(beside), group, kind)) not in self._mentions:
            self._mentions[key] = Mentions((obj, obj) for obj in self._named(beside, group, kind).values())
        return self._mentions[key].of(*names)

    def _traffic_routings(self, obj: Json) -> list[Json] | None:
        """Those that `obj` names, or has an object in common with. None if its namespace was given none."""
        if not self._named(obj, GROUP, shared_routing.KIND):
            return None
        names = [ref.name for ref in references(obj)]
        names.append(read_spec(obj, RolloutSpec).spec.plan.traffic_routing_ref)
        names.append(str(annotations_of(obj).get(shared_routing.REFERENCE_ANNOTATION)))
        return list(filter(is_traffic_routing, self._mentioning(obj, GROUP, shared_routing.KIND, names)))

    def _named(self, beside: Json, group: str, kind: str) -> dict[str, Json]:
        return self._by_kind.get((namespace_of(beside), group, kind), {})


def _check_identity(obj: Json) -> Iterator[Finding]:
    """What the API server would refuse before a webhook is asked, and Rollouts that no rule covers."""
    version, name = obj["apiVersion"], name_of(obj)
    if _group_of(obj) == GROUP or version == GROUP:
        if version != API_VERSION:
            yield error(("apiVersion",), version, f"is not served; write {API_VERSION}")
        if obj["kind"] not in (KIND, policy.KIND, shared_routing.KIND):
            cure = f"write {KIND}, {policy.KIND} or {shared_routing.KIND}"
            yield error(("kind",), obj["kind"], f"is not one of Tidegate's kinds; {cure}")
        if not is_name(name) and (name or "generateName" not in mapping_at(obj, "metadata")):
            message = "is not an object's name; use lower-case letters, digits and dashes"
            yield error(("metadata", "name"), name, message)
    elif obj["kind"] == KIND and not is_rollout(obj):
        known = ", ".join((API_VERSION, kruise.API_VERSION, argo.API_VERSION))
        yield warning(("apiVersion",), version, f"is not checked; the known Rollouts are those of {known}")
