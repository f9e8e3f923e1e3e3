"""What the label gives, or would give, the workloads of one namespace."""

from dataclasses import dataclass

from cluster.api import Api
from cluster.cache import Cache
from cluster.errors import Forbidden
from cluster.resources import CONFIG_MAPS
from controller.protect.survey import Survey
from rules.api.policy import DEFAULT
from rules.kube.objects import Json, name_of
from rules.protect.choice import SYSTEM_NAMESPACE, is_served, mistake_in, policy_named_by
from rules.protect.explanation import Outlook, outlook, unused_note
from rules.protect.facts import word_of
from tidegate.reports.workload import published_options


@dataclass(frozen=True)
class NamespaceProtection:
    protected: bool
    message: str
    workloads: list[Outlook]
    notes: list[str]


async def protection_in(api: Api, namespace: Json, own_namespace: str) -> NamespaceProtection:
    name, word = name_of(namespace), word_of(namespace)
    if not is_served(name, own=own_namespace):
        return NamespaceProtection(False, f"is left alone: {SYSTEM_NAMESPACE}", [], [])
    survey = Survey(Cache(api))
    memory, forbidden = await survey.load(api, namespace)
    sources = [f"configmap/{name_of(each)}" for each in await _config_maps(api, name)]
    options, rows = (await published_options(api, own_namespace))[0], []
    workloads, existing = list[Json](), set(sources)
    for key in survey.workloads_with(name):
        workload = survey.workload(key)
        assert workload is not None
        if not workload.is_canary:
            choice = survey.choice(key, workload, default="true")
            protection = (
                await survey.protection(memory, key, workload, choice.policy) if choice.policy else None
            )
            workloads.append(await survey.whole(memory, key) or {})
            rows.append(outlook(workloads[-1], choice, protection, existing, options))
    notes = (
        [f"You may not list {', '.join(forbidden)}, so this may differ from what Tidegate finds."]
        if forbidden
        else []
    )
    notes += filter(None, [mistake_in(word, survey.named_policies), unused_note(sources, workloads)])
    if policy := policy_named_by(word):
        by = f"RolloutPolicy {policy}" if policy in survey.named_policies else "the built-in policy"
        return NamespaceProtection(True, f"is protected by {by}", rows, notes)
    label = f"kubectl label --overwrite namespace {name} tidegate.dev/protect=true"
    by = f"RolloutPolicy {DEFAULT}" if DEFAULT in survey.named_policies else "the built-in policy"
    return NamespaceProtection(False, f"is not protected. After `{label}`, {by} would give", rows, notes)


async def _config_maps(api: Api, namespace: str) -> list[Json]:
    try:
        return list(await api.list(CONFIG_MAPS, namespace))
    except Forbidden:
        return []
