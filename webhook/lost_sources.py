"""Warns whoever removes config that protected pods require, and has a deploy tool wait. It never denies."""

import asyncio
from dataclasses import dataclass
from typing import Protocol

from cluster.api import Api
from cluster.resources import CONFIG_MAPS, SECRETS
from rules.config.lacks import described, is_taken, lacks_of
from rules.config.names import SNAPSHOT_OF
from rules.config.options import Options
from rules.config.protected import is_protected_by
from rules.config.snapshots.pruning import source_label
from rules.config.sources import SECRET, read_source
from rules.config.workload import Workload
from rules.kube.objects import name_of
from rules.reload.source_guard import is_guarded
from rules.text import listed
from webhook.breakage import BY_A_USER, PROTECTED
from webhook.hooks import Hook
from webhook.review import Review, Verdict
from webhook.rollouts.config_changes import MOST_WORKLOADS, announce_config

_LOSES_A_KEY = "request.operation == 'DELETE' || " + " || ".join(
    f"oldObject.?{field}.orValue({{}}).exists(key, !(key in object.?{field}.orValue({{}})))"
    for field in ("data", "binaryData")
)


class Workloads(Protocol):
    def naming(self, namespace: str, source_id: str) -> list[Workload]: ...

    async def read_again(self, workload: Workload) -> Workload | None: ...


@dataclass(frozen=True)
class LostSources:
    api: Api
    workloads: Workloads
    options: Options

    def hook(self) -> Hook:
        return Hook(
            "lost-source",
            self.handle,
            [each for each in (CONFIG_MAPS, SECRETS) if each.kind.lower() not in self.options.skip_kinds],
            mutating=False,
            operations=["UPDATE", "DELETE"],
            timeout=3,
            writes=True,
            conditions={
                **BY_A_USER,
                "not-helms-record": "oldObject.?type.orValue('') != 'helm.sh/release.v1'",
                "loses-a-key": _LOSES_A_KEY,
            },
            namespace_selector=PROTECTED,
            object_selector={"matchExpressions": [{"key": SNAPSHOT_OF, "operator": "DoesNotExist"}]},
        )

    async def handle(self, review: Review) -> Verdict:
        old, kind = review.old_object or {}, review.kind.kind.lower()
        source, before = f"{kind}/{name_of(old)}", read_source(old, self.options)
        after = read_source(review.object, self.options) if review.object else None

        def loses(workload: Workload | None) -> bool:
            use = workload and is_protected_by(workload.rollout) and workload.references.get(source)
            return bool(use and is_taken(use, before, after))

        cached = list(filter(loses, self.workloads.naming(review.namespace, source)))[:MOST_WORKLOADS]
        # The same command may have changed or deleted them a moment ago.
        fresh = await asyncio.gather(*map(self.workloads.read_again, cached))
        if not (losing := [each for each in fresh if each and loses(each)]):
            return Verdict("passed", "no protected workload requires what it removes")
        if not review.dry_run:
            await asyncio.gather(*(announce_config(self.api, each) for each in losing))
        names = listed([f"{each.kind.name} {each.name}" for each in losing])
        lost = described(lacks_of(losing[0].references, {source: after}))
        warning = f"{lost} is required by {names}: releases stall until it is back, or the template drops it"
        if losing[0].keeps and is_guarded(review.object or old):
            warning += ". The pods keep a copy"
            if kind == SECRET:
                copies = f"-n {review.namespace} -l {SNAPSHOT_OF}={source_label(old)}"
                warning += f"; to revoke it, run: kubectl delete secrets {copies}"
        return Verdict("warned", warning, warnings=[warning], audit={"rollout": losing[0].rollout})
