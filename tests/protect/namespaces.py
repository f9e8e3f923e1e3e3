"""A namespace in memory, surveyed as `explain` does it."""

import asyncio

from cluster.api import Api
from rules.api.policy import PROTECT
from rules.kube.objects import name_of
from tests.rollouts import builders
from tidegate.reports.protection import protection_in

NGINX_CLASS = builders.thing(
    "networking.k8s.io/v1", "IngressClass", {"controller": "k8s.io/ingress-nginx"}, "nginx"
)


def policy(name="default", **spec):
    return builders.thing("tidegate.dev/v1alpha1", "RolloutPolicy", spec, name)


class Given(Api):
    def __init__(self, objects):
        super().__init__(None, None)
        self.objects = objects

    async def list(self, resource, namespace="", **_):
        found = (obj for obj in self.objects if obj["kind"] == resource.kind)
        found = (obj for obj in found if obj["apiVersion"].rpartition("/")[0] == resource.group)
        return [obj | {"metadata": obj["metadata"] | {"namespace": namespace}} for obj in found]

    async def find(self, resource, namespace, name):
        return next((obj for obj in await self.list(resource, namespace) if name_of(obj) == name), None)


def surveyed(*objects, label="true", name="shop"):
    namespace = {"kind": "Namespace", "metadata": {"name": name, "labels": {PROTECT: label} if label else {}}}
    return asyncio.run(protection_in(Given(objects), namespace, "tidegate-system"))


def outlooks(*objects, **options):
    return {each.name: each for each in surveyed(*objects, **options).workloads}
