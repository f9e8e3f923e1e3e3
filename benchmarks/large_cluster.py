"""A large cluster's objects: each namespace has 100 Deployments, 500 sources and 10 written Rollouts.

One namespace in ten is protected, so each of its other Deployments has a Rollout too.
"""

from dataclasses import dataclass

from benchmarks.objects import deployment, source
from benchmarks.protected import rollout_of
from rules.api.policy import PROTECT
from rules.config.names import SNAPSHOT
from rules.kube.objects import Json, with_value

_APPS_PER_NAMESPACE, _WRITTEN_PER_NAMESPACE, _PROTECTED_ONE_IN = 100, 10, 10
GATE = {"name": "gate", "web": {"source": "gate"}}
SCRIPTED_KIND = "example.com/v1/Split"
_SOURCE_KINDS = ("configmap", "configmap", "configmap", "secret", "secret")
_KEYS = ("HOST", "PORT", "USER", "OPTIONS")


def _object(api_version: str, kind: str, namespace: str, name: str, **fields: object) -> Json:
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


@dataclass(frozen=True)
class App:
    """A Deployment and all that belongs to it. Each generation has names of its own."""

    namespace: str
    number: int
    is_protected: bool = False
    generation: int = 0

    @property
    def name(self) -> str:
        return f"app-{self.number}-{self.generation}"

    @property
    def _is_written(self) -> bool:
        return self.number < _WRITTEN_PER_NAMESPACE

    @property
    def rollout(self) -> str:
        """Its name, if there is one."""
        return self.name if self._is_written else rollout_of(self.name) if self.is_protected else ""

    @property
    def has_pod(self) -> bool:
        """Only those that are released: ten with a written Rollout, and ten more under the label."""
        return bool(self.rollout) and self.number < 2 * _WRITTEN_PER_NAMESPACE

    @property
    def _source_ids(self) -> list[str]:
        return [f"{kind}/{self.name}-{n}" for n, kind in enumerate(_SOURCE_KINDS)]

    def sources(self, seed: int = 0) -> list[Json]:
        found = (source(each, seed=seed) for each in self._source_ids)
        return [self._here(each) | {"data": dict.fromkeys(_KEYS, each["data"]["value"])} for each in found]

    def deployment(self) -> Json:
        """One in ten has snapshots."""
        obj = with_value(deployment(self.name, self._source_ids), ("spec", "replicas"), int(self.has_pod))
        if self.number % 10 == 0:
            obj = with_value(obj, ("metadata", "annotations", SNAPSHOT), "true")
        return self._here(obj)

    def objects(self) -> list[Json]:
        return [*self.sources(), *self.workload_objects()]

    def workload_objects(self) -> list[Json]:
        """A written Rollout comes before its workload, or the label would make one too."""
        return [*self._release_objects(), self.deployment()]

    def _release_objects(self) -> list[Json]:
        """The Service, the route and any written Rollout. One route in a namespace is split by a script."""
        if not self.has_pod:
            return []
        where = self.namespace, self.name
        service = _object(
            "v1", "Service", *where, spec={"selector": {"app": self.name}, "ports": [{"port": 80}]}
        )
        routing: Json = {"service": self.name}
        if self.number == 1:
            route = _object("example.com/v1", "Split", *where, spec={"weight": 0})
            routing["customNetworkRefs"] = [
                {"apiVersion": "example.com/v1", "kind": "Split", "name": self.name}
            ]
        else:
            backend = {"service": {"name": self.name, "port": {"number": 80}}}
            paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
            rules = [{"host": f"{self.name}.{self.namespace}", "http": {"paths": paths}}]
            route = _object(
                "networking.k8s.io/v1", "Ingress", *where, spec={"ingressClassName": "nginx", "rules": rules}
            )
            routing["ingress"] = {"name": self.name}
        canary = {
            "enableExtraWorkloadForCanary": True,
            "steps": [{"replicas": 1, "traffic": "20%"}],
            "trafficRoutings": [routing],
        }
        spec = {
            "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name},
            "strategy": {"canary": canary},
            "analysis": {"interval": "5s", "checks": [GATE]},
        }
        rollout = _object("tidegate.dev/v1alpha1", "Rollout", *where, spec=spec)
        return [service, route, rollout] if self._is_written else [service, route]

    def _here(self, obj: Json) -> Json:
        return with_value(obj, ("metadata", "namespace"), self.namespace)


def apps_of(workloads: int) -> list[App]:
    """However few they are, some are protected and some are not."""
    count = max(2, workloads // _APPS_PER_NAMESPACE)
    places = sorted((each % count, each // count) for each in range(workloads))
    return [App(f"team-{team}", number, team % _PROTECTED_ONE_IN == 0) for team, number in places]


def namespace_objects(namespace: str, *, is_protected: bool) -> list[Json]:
    """The Namespace, and a node port that needs a policy."""
    labels = {"tidegate.dev/node-ports": "true"} | ({PROTECT: "true"} if is_protected else {})
    closed = {"podSelector": {}, "policyTypes": ["Ingress"]}
    exposed = {"type": "NodePort", "selector": {"app": "exposed"}, "ports": [{"port": 80}]}
    return [
        with_value(_object("v1", "Namespace", "", namespace), ("metadata", "labels"), labels),
        _object("networking.k8s.io/v1", "NetworkPolicy", namespace, "default-deny", spec=closed),
        _object("v1", "Service", namespace, "exposed", spec=exposed),
    ]


def script_objects() -> list[Json]:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "example.com",
        "names": {"kind": "Split", "plural": "splits"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    scripts = {
        "lua.traffic.routing.Split.example.com": "obj.data.spec.weight = obj.canaryWeight\nreturn obj.data"
    }
    return [
        _object(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "splits.example.com", spec=definition
        ),
        _object("v1", "Namespace", "", "tidegate-system"),
        _object("v1", "ConfigMap", "tidegate-system", "tidegate-scripts", data=scripts),
    ]
