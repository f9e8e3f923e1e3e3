"""`tidegate rollout wait`, for a deploy tool that does not wait for Rollouts itself."""

import asyncio
import contextlib
from typing import Annotated

import typer

from cluster.api import Api
from cluster.errors import ClusterError
from cluster.resources import ROLLOUTS
from rules.kube.objects import name_of
from rules.release.helm import helm_release_of, standing
from rules.text import listed, printable
from tidegate.commands.options import Context, Kubeconfig, Namespace
from tidegate.commands.rollout.lookup import is_outage, run, seconds_of
from tidegate.errors import Failure
from tidegate.terminal import say

_POLL_SECONDS = 1.0


def wait(
    helm_release: Annotated[
        str, typer.Option("--helm-release", help="Only for the Rollouts of this Helm release.")
    ] = "",
    ignore_not_found: Annotated[
        bool, typer.Option("--ignore-not-found", help="Succeed if there is no such Rollout.")
    ] = False,
    timeout: Annotated[
        str, typer.Option("--timeout", help="Exit 1 after this long, such as 10m. 0s waits for ever.")
    ] = "0s",
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Wait until the namespace's releases have ended. Exit 1 unless all succeed."""
    seconds = seconds_of(timeout)

    async def follow(api: Api, namespace: str) -> None:
        shown = dict[str, tuple[str, str]]()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds or None):
                while True:
                    before, shown = shown, await _standings(api, namespace, helm_release, shown)
                    for name, (kind, why) in shown.items():
                        if before.get(name) != (kind, why):
                            say(printable(f"Rollout {name}: {kind}, {why}"))
                    # One that failed with another may yet come back with it.
                    if not _with(shown, "Reconciling"):
                        return _conclude(shown, namespace)
                    await asyncio.sleep(_POLL_SECONDS)
        late = listed(_with(shown, "Reconciling")) or "an answer from the cluster"
        raise Failure(f"timed out after {timeout}, waiting for {late}")

    def _conclude(standings: dict[str, tuple[str, str]], namespace: str) -> None:
        if failed := _with(standings, "Stalled"):
            raise Failure("\n".join(printable(f"Rollout {name}: {standings[name][1]}") for name in failed))
        if not (standings or ignore_not_found):
            of = helm_release and f" of Helm release {printable(helm_release)}"
            raise Failure(
                f"there is no Rollout{of} in namespace {printable(namespace)}; "
                f"see why with: tidegate explain ns/{printable(namespace)}"
            )

    run(follow, namespace, kubeconfig, context)


async def _standings(
    api: Api, namespace: str, helm_release: str, last: dict[str, tuple[str, str]]
) -> dict[str, tuple[str, str]]:
    """The `last` ones during an outage."""
    try:
        rollouts = await api.list(ROLLOUTS, namespace, optional=True)
    except ClusterError as error:
        if not (last and is_outage(error)):
            raise
        return last
    return {name_of(each): standing(each) for each in rollouts if helm_release in ("", helm_release_of(each))}


def _with(standings: dict[str, tuple[str, str]], kind: str) -> list[str]:
    return [name for name, (its, _) in standings.items() if its == kind]
