"""The hooks for deploy tools, on an API in memory."""

import asyncio
import base64
import gzip
import json
from types import SimpleNamespace

import pytest

from cluster.errors import Forbidden
from cluster.memory import MemoryApi, Objects, at_once
from rules.api.status import status_of
from rules.config.kinds import DEPLOYMENT
from rules.config.options import Options
from rules.marks import ROLLOUT_LABEL, label_value
from tests.pipelines.applications import overtaken
from tests.rollouts import builders
from tidegate.reports.workload import read_as_workload
from webhook.review import GroupVersionKind, Review
from webhook.rollouts import helm_record
from webhook.rollouts.argocd import sync_hook
from webhook.rollouts.config_changes import announce_config


def marked(objects, rollout="web"):
    web = builders.deployment()
    web["metadata"]["labels"] = {ROLLOUT_LABEL: label_value(rollout)}
    return objects.create(web)


@pytest.mark.parametrize("name", ["web", "w" * 63, "w" * 80])
def test_a_change_of_config_marks_a_rollout_whatever_the_length_of_its_name(name):
    objects = Objects("shop")
    objects.create(builders.rollout(name=name))
    workload = read_as_workload(marked(objects, name), DEPLOYMENT, Options())
    asyncio.run(announce_config(MemoryApi(objects), workload))
    assert status_of(objects.get("Rollout", name)).pending


def test_a_workload_that_may_not_be_read_does_not_hide_the_one_that_a_sync_waits_for():
    class Confined(MemoryApi):
        async def find(self, resource, namespace, name):
            if namespace != "shop":
                raise Forbidden(403, {})
            return await super().find(resource, namespace, name)

    objects, application = Objects("shop"), overtaken()
    marked(objects)
    tasks = application["status"]["operationState"]["syncResult"]["resources"]
    tasks.insert(0, tasks[0] | {"namespace": "other"})
    review = Review("1", GroupVersionKind("Application"), "UPDATE", object=application)
    assert at_once(sync_hook(Confined(objects)).handle(review)).decision == "terminated"


def test_the_wait_for_several_deleted_rollouts_ends_before_the_hook_would_fail_open(monkeypatch):
    objects, clock = Objects("shop"), SimpleNamespace(now=0)
    rollouts = [builders.rollout(name=name) for name in ("a", "b")]
    manifest = "\n---\n".join(map(json.dumps, rollouts))
    for each in rollouts:
        objects.create(each)["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"

    class Slow(MemoryApi):
        async def find(self, resource, namespace, name):
            clock.now += 1
            if clock.now > 8:
                objects.delete("Rollout", "a")
            return await super().find(resource, namespace, name)

    monkeypatch.setattr(helm_record, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(helm_record, "_POLL_SECONDS", 0)
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps({"manifest": manifest}).encode())))
    secret = {"metadata": {"name": "shop.v1", "namespace": "shop"}, "data": {"release": packed.decode()}}
    releases = SimpleNamespace(keys_by=lambda *_: [("shop", "a"), ("shop", "b")])
    hook = helm_record.HelmRecords(Slow(objects), releases).hook("tidegate")
    verdict = asyncio.run(hook.handle(Review("1", GroupVersionKind("Secret"), "CREATE", object=secret)))
    assert "Rollout b is being deleted" in verdict.denial
    # The two reads before the wait are no part of it.
    assert clock.now - 2 < hook.timeout
