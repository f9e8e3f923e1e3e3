"""Marks a Rollout as pending before a deploy tool's change to its config is stored.

A tool that skips unchanged objects never writes the workload, and looks at it before the controller can.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from certs.hash_key import KeyKeeper
from cluster.api import Api
from cluster.conditions import store_conditions
from cluster.errors import ClusterError, Conflict
from cluster.resources import CONFIG_MAPS, SECRETS, resource_for
from rules import argocd, flux
from rules.api.status import FORMAT_VERSION, status_of
from rules.config.names import SNAPSHOT_OF
from rules.config.options import Options
from rules.config.sources import read_source
from rules.config.workload import Workload
from rules.kube.objects import is_deleted, name_of
from rules.marks import FIELD_MANAGER
from rules.release.status.mirror import mirrored
from rules.release.status.readiness import is_announced, set_pending
from rules.reload.source_guard import awaiting
from webhook.hooks import Hook
from webhook.nearby import rollouts_marked
from webhook.reload_scope import covered_namespaces
from webhook.review import UNRELATED, Review, Verdict
from webhook.rollouts.pending import store_status
from webhook.source_guard import CHANGES_CONTENT, Followers

# The tool waits for these, and by then the controller has seen to the others.
MOST_WORKLOADS = 16
_TRIES = 3
_BY_A_DEPLOY_TOOL = {
    "by-a-deploy-tool": "has(request.options) && has(request.options.fieldManager)"
    f" && request.options.fieldManager.matches('(?i)helm|{flux.KUSTOMIZE_MANAGER}|{argocd.FIELD_MANAGER}')",
    "no-dry-run": "!has(request.dryRun) || !request.dryRun",
    "not-helms-record": "object.?type.orValue('') != 'helm.sh/release.v1'",
}


@dataclass(frozen=True)
class ConfigChanges:
    api: Api
    workloads: Followers
    keeper: KeyKeeper
    options: Options

    def hook(self) -> Hook:
        return Hook(
            "config-pending",
            self.handle,
            [each for each in (CONFIG_MAPS, SECRETS) if each.kind.lower() not in self.options.skip_kinds],
            mutating=False,
            timeout=3,
            writes=True,
            conditions=_BY_A_DEPLOY_TOOL | {"changes-content": CHANGES_CONTENT},
            namespace_selector=covered_namespaces(self.options),
            object_selector={"matchExpressions": [{"key": SNAPSHOT_OF, "operator": "DoesNotExist"}]},
        )

    async def handle(self, review: Review) -> Verdict:
        kind, name = review.kind.kind.lower(), name_of(review.object)
        released = [each for each in self.workloads.following(kind, (review.namespace, name)) if each.rollout]
        if review.dry_run or not released:
            return UNRELATED
        before, after = (
            read_source(obj, self.options) if obj else None for obj in (review.old_object, review.object)
        )
        due = awaiting(f"{kind}/{name}", before, after, released, self.keeper.key, time.time())
        if not (due := due[:MOST_WORKLOADS]):
            return Verdict("passed", "the write starts no release")
        await asyncio.gather(*(announce_config(self.api, each) for each in due))
        marks = ",".join(each.rollout for each in due)
        return Verdict("marked", "the Rollout is no longer Ready", audit={"rollout": marks})


async def announce_config(api: Api, workload: Workload) -> None:
    """Where this fails, the controller does it a moment later."""
    with contextlib.suppress(ClusterError):
        for _ in range(_TRIES):
            with contextlib.suppress(Conflict):
                await _announce(api, workload)
                return


async def _announce(api: Api, workload: Workload) -> None:
    resource = resource_for(workload.kind.api_version, workload.kind.name)
    rollouts, found = await asyncio.gather(
        rollouts_marked(api, workload.namespace, [workload.rollout]),
        api.list(resource, workload.namespace, fields=f"metadata.name={workload.name}"),
    )
    if not (rollouts and found) or is_deleted(rollout := rollouts[0]):
        return
    status, now = status_of(rollout), datetime.now(UTC)
    if status.format_version > FORMAT_VERSION:
        return
    if not is_announced(status):
        set_pending(status, now, found[0], [])
        rollout = await store_status(api, rollout, status)
    if (desired := mirrored(found[0], rollout, now)) is not found[0]:
        await store_conditions(api.managed_by(FIELD_MANAGER), desired)
