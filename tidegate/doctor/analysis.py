"""Whether the sources that Rollouts' checks name are there, and answer the controller."""

from collections.abc import AsyncIterator

from cluster.api import Api
from cluster.resources import ROLLOUTS
from rules.api.analysis import Lack, Verdict
from rules.api.spec import spec_of
from rules.api.status import status_of
from rules.kube.containers import main_containers_in
from rules.kube.objects import name_of, namespace_of
from rules.release.status.verdicts import judged_release
from rules.text import counted
from rules.validation.analysis import check_references
from tidegate.doctor.result import Result
from tidegate.installation import Installation, flag_values


async def analysis(api: Api, found: Installation) -> AsyncIterator[Result]:
    rollouts = [one for one in await api.list(ROLLOUTS, optional=True) if spec_of(one).analysis]
    sources, faults = _named_sources(found), []
    if rollouts and found.has_flag("--no-analysis", "controller"):
        message = f"analysis is switched off, so {counted(len(rollouts), 'Rollout')} will hold at every step"
        yield Result("failed", message, "Switch it on, or remove spec.analysis.")
        return
    for rollout in rollouts:
        spec, status, name = spec_of(rollout), status_of(rollout), name_of(rollout)
        states = status.analysis.checks if status.analysis else []
        if status.release and judged_release(spec, status):
            held = (state for state in states if state.verdict in (Verdict.UNAVAILABLE, Verdict.NO_DATA))
            messages = [f"check {state.name}: {state.message}" for state in held]
        else:
            unread = (state for state in states if state.lacks == Lack.METRICS)
            messages = [f"its last release lacked check {state.name}: {state.message}" for state in unread]
        if not messages and sources is not None:
            messages = list(map(str, check_references(spec, sources, {})))
        cure = f"See `tidegate rollout check {name} -n {namespace_of(rollout)}`."
        faults += [
            Result("warning", f"Rollout {namespace_of(rollout)}/{name}: {one}", cure) for one in messages
        ]
    for result in faults or [Result("ok", f"{counted(len(rollouts), 'Rollout')} with checks, none held up")]:
        yield result


def _named_sources(found: Installation) -> list[str] | None:
    """None where they cannot be told from the controller's arguments."""
    controller = found.deployments.get("controller")
    given = flag_values(controller, "--metric-sources")
    if given or any(not (each.get("env") or each.get("envFrom")) for each in main_containers_in(controller)):
        return [entry.partition("=")[0].strip() for one in given for entry in one.split(",")]
    return None
