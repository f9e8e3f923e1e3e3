"""The reload webhook: stamps the current config on pods that are about to start."""

import asyncio
import time
from dataclasses import dataclass, replace

from certs.hash_key import KeyKeeper
from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import resource_for
from cluster.sources import SourceReader
from rules.config.intent import Intent, read_intent
from rules.config.kinds import ARGO_ROLLOUT, KINDS, kind_of
from rules.config.options import Options
from rules.config.revision import MOST_LIVE_READS, candidates, pending
from rules.config.snapshots.marker import copies_in
from rules.config.sources import Source, Sources
from rules.config.state import decode_state
from rules.config.workload import Workload, read_workload, stamp_of, under
from rules.kube.selectors import selector_text
from rules.reload.admission import (
    NeedsSources,
    Outcome,
    Write,
    as_stored,
    decide,
    not_followed,
    to_store,
    triage,
)
from rules.reload.history import revisions_of, why_undo_is_idle
from webhook.hooks import Hook
from webhook.patches import patch_between
from webhook.reload_scope import covered_namespaces, reviewed_workloads
from webhook.review import Review, Verdict
from webhook.rollouts.pending import Pending
from webhook.snapshots import Copies

_TIMEOUT = 5
_LIVE_READ_SECONDS = 2
_COPY_SECONDS = 2
_ARGO_ROLLOUTS = resource_for(ARGO_ROLLOUT.api_version, ARGO_ROLLOUT.name)


@dataclass(frozen=True)
class ReloadWebhook:
    """`pending` is None where no Rollout is carried out."""

    api: Api
    sources: SourceReader[Source]
    keeper: KeyKeeper
    options: Options
    observe: bool
    copies: Copies
    pending: Pending | None

    def hook(self) -> Hook:
        kinds = [kind for kind in KINDS if kind.name.lower() not in self.options.skip_kinds]
        return Hook(
            "reload",
            self.handle,
            [resource_for(kind.api_version, kind.name) for kind in kinds],
            mutating=True,
            timeout=_TIMEOUT,
            slim=True,
            conditions=reviewed_workloads(self.options),
            writes=self.options.snapshots or self.pending is not None,
            namespace_selector=covered_namespaces(self.options),
        )

    async def handle(self, review: Review) -> Verdict:
        kind = kind_of(review.object or {})
        if kind is None or review.object is None or not self.options.covers(review.namespace):
            return Verdict("skipped", "reload does not handle this object")
        write = Write(kind, review.namespace, review.object, review.old_object, review.field_manager)
        outcome = triage(write, self.options)
        if isinstance(outcome, NeedsSources):
            outcome = await self._with_copies(write, outcome, dry_run=bool(review.dry_run))
        state = decode_state(outcome.state)
        audit = {"hash": outcome.stamp, "sources": ",".join(state.sources) if state else ""}
        if self.observe:
            return Verdict(
                "observed", f"would be {outcome.decision}: {outcome.reason}", (), outcome.warnings, audit
            )
        if outcome.is_idle_undo and (refusal := await self._refusal_of_undo(write)):
            return Verdict("denied", "the undo would change nothing", audit=audit, denial=refusal, code=400)
        stamped = to_store(write, outcome)
        if not (self.pending and self.pending.concerns(review)):
            return Verdict(
                outcome.decision, outcome.reason, patch_between(write.new, stamped), outcome.warnings, audit
            )
        changed = await self._pending_sources(write) if outcome.decision == "kept" else []
        marked = await self.pending.admit(review, stamped, changed)
        audit |= {**marked.audit, "pending": marked.decision}
        return Verdict(
            outcome.decision, outcome.reason, marked.patch, [*outcome.warnings, *marked.warnings], audit
        )

    async def _refusal_of_undo(self, write: Write) -> str:
        workload = as_stored(write, Intent())
        try:
            kind, labels = resource_for("apps/v1", write.kind.revisions), selector_text(workload.selector)
            kept = await self.api.list(kind, write.namespace, labels=labels)
        except ClusterError:
            # The warning has to do.
            return ""
        return why_undo_is_idle(workload, stamp_of(write.new, write.kind), revisions_of(workload, kept))

    async def _pending_sources(self, write: Write) -> list[str]:
        workload = as_stored(write, read_intent(write.new, write.kind, self.options, write.old)[0])
        return pending(workload, await self._read(workload), self.keeper.key, time.time())

    async def _with_copies(self, write: Write, need: NeedsSources, *, dry_run: bool) -> Outcome:
        """The copies are made before the workload is stored, since its pods follow at once."""
        outcome = await self._with_sources(write, need)
        if not (outcome.copies and need.workload.intent.snapshot):
            return outcome
        try:
            async with asyncio.timeout(_COPY_SECONDS):
                while True:
                    copies = copies_in(outcome.copies, need.workload.references)
                    unavailable = await self.copies.ensure_all(write.namespace, copies, dry_run=dry_run)
                    if not any(each.source_changed for each in unavailable):
                        break
                    # A source may have changed between its hash and its copy.
                    earlier, outcome = outcome, await self._with_sources(write, need)
                    if outcome.copies == earlier.copies:
                        break
            warnings = list(map(str, unavailable))
        except (ClusterError, TimeoutError) as error:
            cause = str(error) or "the API server was too slow"
            warnings = [f"The copies of the config are not made yet: {cause}. Tidegate will try again."]
        return replace(outcome, warnings=outcome.warnings + warnings)

    async def _with_sources(self, write: Write, need: NeedsSources) -> Outcome:
        workload = await self._under_its_rollout(need.workload)
        if not workload.intent.rules:
            return not_followed(write, need.warnings)
        need = need if workload is need.workload else replace(need, workload=workload)
        return decide(write, need, await self._read(workload), self.keeper.key)

    async def _read(self, workload: Workload) -> Sources:
        namespace = workload.namespace
        wanted = candidates(workload, lambda kind: self.sources.names(namespace, kind))
        # A cache may not yet hold the ConfigMap that the same apply wrote a moment ago.
        first = sorted(wanted, key=lambda source: (source not in workload.references, source))
        live = await self.sources.live_within(_LIVE_READ_SECONDS, namespace, first[:MOST_LIVE_READS])
        unread = wanted - live.keys()
        return self.sources.cached(namespace, unread) | live if unread else live

    async def _under_its_rollout(self, workload: Workload) -> Workload:
        via = workload.state.via if workload.state else ""
        if not via or not (found := await self.api.find(_ARGO_ROLLOUTS, workload.namespace, via)):
            return workload
        intent, _ = read_intent(found, ARGO_ROLLOUT, self.options)
        return under(read_workload(found, ARGO_ROLLOUT, workload.namespace, intent), workload)
