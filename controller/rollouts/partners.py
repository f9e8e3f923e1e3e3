"""Reads the protected workloads with which a workload shares a Secret that has changed."""

from collections.abc import Iterator

from cluster.api import Api
from cluster.resources import ROLLOUTS
from controller.reload.pending import PendingConfig
from controller.rollouts.observe import records_of
from controller.rollouts.watches import Watches
from controller.rollouts.workloads import find_workload
from rules.api.policy import is_made
from rules.api.status import status_of
from rules.config.protected import is_protected_by
from rules.kube.objects import Json, name_of
from rules.marks import ROLLOUT_LABEL
from rules.release.model.observed import Observed
from rules.release.model.partners import MOST_PARTNERS, Partner, new_secrets, partner_of
from rules.release.model.records import stable_record


async def read_partners(api: Api, seen: Observed, watches: Watches, config: PendingConfig) -> list[Partner]:
    """It reads nothing unless a Secret is part of the workload's change."""
    if not (seen.workload and is_made(seen.rollout)):
        return []
    status, own = (
        status_of(seen.rollout),
        new_secrets(seen.workload, stable_record(seen.workload, seen.records)),
    )
    release = status.release or (status.watch.release if status.watch else None)
    names = set(release.together.rollouts if release and release.together else ())
    for source in own:
        sharers = set(_following(watches, seen.namespace, source))
        names |= sharers if len(sharers) <= MOST_PARTNERS else set()
    found = [await api.find(ROLLOUTS, seen.namespace, name) for name in sorted(names - {seen.mark})]
    return [await _partner(api, each, own, config) for each in found if each]


def _following(watches: Watches, namespace: str, source: str) -> Iterator[str]:
    for store in watches.workloads:
        for entry in filter(None, map(store.get, store.keys_by("source", (namespace, source)))):
            if is_protected_by(mark := entry.labels.get(ROLLOUT_LABEL, "")):
                yield mark


async def _partner(api: Api, rollout: Json, own: frozenset[str], config: PendingConfig) -> Partner:
    workload = await find_workload(api, rollout) if own else None
    if workload is None:
        return Partner(name_of(rollout), status_of(rollout))
    stable = stable_record(workload, await records_of(api, rollout))
    return partner_of(rollout, workload, stable, own, await config.sources(workload, live=False))
