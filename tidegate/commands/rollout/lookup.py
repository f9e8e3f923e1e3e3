"""What the `tidegate rollout` commands share: the connection, the timeout, and finding the Rollout."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from cluster.api import Api
from cluster.errors import ApiError, ClusterError, Forbidden, Unreachable
from cluster.resources import OWN_SUBJECT_REVIEWS, ROLLOUTS
from controller.rollouts.naming import rollouts_naming
from rules.config.kinds import kind_called
from rules.kube.durations import parse_duration
from rules.kube.objects import Json, dig
from rules.protect.shapes import rollout_name
from rules.text import printable
from rules.workloads import WORKLOAD_KINDS
from tidegate.errors import Failure


async def find_rollout(api: Api, namespace: str, name: str) -> Json:
    """`name` is the Rollout's own, or its workload's as in `deploy/web`. Under the label, `web` will do."""
    word, slash, workload = name.partition("/")
    if slash and (kind := kind_called(word)) and kind.name in WORKLOAD_KINDS:
        if naming := await rollouts_naming(api, namespace, kind.name, workload):
            return naming[0]
        raise Failure(
            f"no Rollout releases {kind.name} {printable(workload)} in namespace {printable(namespace)}; "
            f"see why with: tidegate explain ns/{printable(namespace)}"
        )
    if rollout := await api.find(ROLLOUTS, namespace, name.removeprefix("rollout/")):
        return rollout
    with contextlib.suppress(Forbidden):
        made = [await api.find(ROLLOUTS, namespace, rollout_name(each, name)) for each in WORKLOAD_KINDS]
        if len(found := list(filter(None, made))) == 1:
            return found[0]
    raise Failure(
        f"there is no Rollout {printable(name)} in namespace {printable(namespace)}; "
        "give the Rollout's own name or a workload such as deploy/web, "
        "or list them with: tidegate rollout list --all-namespaces"
    )


def is_outage(error: ClusterError) -> bool:
    """A command that waits outlasts these: if Helm's hook failed for one, a good release would be aborted."""
    return isinstance(error, Unreachable) or (
        isinstance(error, ApiError) and error.code in (429, *range(500, 600))
    )


def run(work: Callable[[Api, str], Awaitable[None]], namespace: str, kubeconfig: str, context: str) -> None:
    async def connected() -> None:
        async with Api.connect(kubeconfig, context) as api:
            await work(api, namespace or await api.default_namespace())

    asyncio.run(connected())


async def user_of(api: Api) -> str:
    with contextlib.suppress(ApiError):
        review = await api.create(OWN_SUBJECT_REVIEWS, {"metadata": {}})
        return str(dig(review, "status", "userInfo", "username"))
    return "an unknown user"


def seconds_of(timeout: str) -> float:
    try:
        return parse_duration(timeout)
    except ValueError as error:
        raise Failure(f"--timeout: {error}", exit_code=2) from None
