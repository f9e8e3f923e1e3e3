"""`tidegate rollout status`, `list` and `history`."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Annotated

import msgspec
import typer

from cluster.api import Api
from cluster.errors import ApiError, ClusterError, Forbidden
from cluster.resources import ROLLOUTS
from controller.rollouts.observe import records_of
from controller.rollouts.workloads import WORKLOAD_RESOURCES, find_workload
from rules.api.status import Action
from rules.config.intent import read_intent
from rules.config.kinds import kind_of
from rules.config.options import Options
from rules.config.windows import opening_at
from rules.kube.objects import Json, name_of, namespace_of
from rules.kube.timestamps import timestamp
from rules.marks import revision_of
from rules.release.status.readiness import CONFIG_PENDING
from rules.text import printable
from rules.views.history import Row, history_of
from rules.views.listing import listing_of
from rules.views.summary import Summary, summarise
from rules.views.watching import Watch
from tidegate.commands.options import Context, Format, Kubeconfig, Namespace, Output, RolloutName, print_as
from tidegate.commands.rollout.lookup import find_rollout, is_outage, run, seconds_of
from tidegate.errors import Failure
from tidegate.reports.snapshot import cure_of_exposure, exposure_of
from tidegate.reports.workload import read_as_workload
from tidegate.terminal import console, is_terminal, print_table, say

_POLL_SECONDS = 0.5


def status(
    name: RolloutName,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Follow the release to its end. Exit 1 unless it succeeds.")
    ] = False,
    timeout: Annotated[
        str,
        typer.Option(
            "--timeout", help="With --watch: exit 1 after this long, such as 10m. 0s waits for ever."
        ),
    ] = "0s",
    namespace: Namespace = "",
    output: Output = Format.text,
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Show a release's steps, weights and pods."""
    seconds = seconds_of(timeout)

    async def show(api: Api, namespace: str) -> None:
        shown, followed = None, Watch()
        with _display(output, watch=watch) as display, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds or None):
                async for rollout, deployment in _looks(api, namespace, name):
                    if watch and not followed.revision:
                        is_pending = deployment and await _has_pending_config(api, deployment)
                        followed.outdated = revision_of(deployment or {}) if is_pending else ""
                    if shown is None and deployment:
                        _tell_of_closed_window(deployment)
                        await _tell_of_exposure(api, deployment)
                    if (summary := summarise(rollout, deployment)) != shown:
                        display(shown := summary)
                    if failure := followed.outcome(rollout, deployment, summary) if watch else "":
                        raise Failure(failure)
                    if failure is not None:
                        return
        raise Failure(
            f"timed out after {timeout}: {shown.message if shown else 'no answer from the cluster'}"
        )

    run(show, namespace, kubeconfig, context)


@contextlib.contextmanager
def _display(output: Format, *, watch: bool) -> Iterator[Callable[[Summary], None]]:
    def text(summary: Summary) -> str:
        return "\n".join(map(printable, summary.lines()))

    if output != Format.text:
        yield lambda summary: print_as(output, summary, stream=watch)
    elif watch and is_terminal():
        from rich.live import Live
        from rich.text import Text

        with Live(console=console(), auto_refresh=False) as screen:
            yield lambda summary: screen.update(Text(text(summary)), refresh=True)
    else:
        yield lambda summary: say(text(summary) + "\n" * watch)


async def _looks(api: Api, namespace: str, name: str) -> AsyncIterator[tuple[Json, Json | None]]:
    yield await _look(api, namespace, name)
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            yield await _look(api, namespace, name)
        except ClusterError as error:
            if not is_outage(error):
                raise


async def _look(api: Api, namespace: str, name: str) -> tuple[Json, Json | None]:
    while True:
        # The Deployment is read between two equal reads of the Rollout, so that the two tell one story.
        rollout = await find_rollout(api, namespace, name)
        deployment = await find_workload(api, rollout)
        if await api.find(ROLLOUTS, namespace, name_of(rollout)) == rollout:
            return rollout, deployment


async def _tell_of_exposure(api: Api, obj: Json) -> None:
    workload = read_as_workload(obj, kind, Options(snapshots=True)) if (kind := kind_of(obj)) else None
    if workload and (exposed := await exposure_of(api, workload)):
        say(f"Note: {exposed}. {cure_of_exposure(workload)}", stderr=True)


def _tell_of_closed_window(workload: Json) -> None:
    """The Rollout is Ready while config waits for a window, which must not pass for that config's release."""
    windows = read_intent(workload, kind, Options())[0].windows if (kind := kind_of(workload)) else None
    if not (opening := opening_at(time.time(), windows)).is_open:
        say(f"Note: a change of config alone is not released {opening.until}.", stderr=True)


async def _has_pending_config(api: Api, deployment: Json) -> bool:
    """Asks the webhook by an empty dry run. Without the right to, the controller's word has to do."""
    path = WORKLOAD_RESOURCES[deployment["kind"]].path(namespace_of(deployment), name_of(deployment))
    unchanged = msgspec.json.encode(
        {"metadata": {"resourceVersion": deployment["metadata"]["resourceVersion"]}}
    )
    try:
        async with api.transport.open(
            "PATCH", path, {"dryRun": "All"}, unchanged, "application/merge-patch+json"
        ) as reply:
            return any(CONFIG_PENDING in warning for warning in reply.headers.getall("Warning", ()))
    except ApiError as error:
        # The Deployment has changed since it was read, so it must be looked at again.
        return error.code == 409


def list_rollouts(
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    namespace: Namespace = "",
    output: Output = Format.text,
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """List Rollouts, with where each stands and how its last release ended."""

    async def show(api: Api, namespace: str) -> None:
        rows = list(
            map(listing_of, await api.list(ROLLOUTS, "" if all_namespaces else namespace, optional=True))
        )
        if output != Format.text:
            print_as(output, {"version": 1, "rollouts": rows})
        elif not rows:
            say("No Rollouts found" + ("." if all_namespaces else f" in namespace {namespace}."), stderr=True)
        else:
            skipped = 0 if all_namespaces else 1
            headings = ["NAMESPACE", "NAME", "STATE", "STEP", "TRAFFIC", "REVISION", "LAST", "MESSAGE"]
            print_table(headings[skipped:], (msgspec.structs.astuple(row)[skipped:] for row in rows))

    run(show, namespace, kubeconfig, context)


def history(
    name: RolloutName,
    namespace: Namespace = "",
    output: Output = Format.text,
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Show past releases: what changed, how each ended, and who applied and steered it."""

    async def show(api: Api, namespace: str) -> None:
        rollout, records = await find_rollout(api, namespace, name), list[Json]()
        # Without them, only the numbers are missing.
        with contextlib.suppress(Forbidden):
            records = await records_of(api, rollout)
        rows = history_of(rollout, records)
        if output != Format.text:
            releases = [row for row in rows if not row.is_request]
            requests = [action for row in rows if row.is_request for action in row.actions]
            print_as(output, {"version": 1, "releases": releases, "requests": requests})
        else:
            print_table(
                ["NUMBER", "REVISION", "CHANGED", "OUTCOME", "STARTED", "ENDED", "BY"], map(_cells, rows)
            )

    run(show, namespace, kubeconfig, context)


def _cells(row: Row) -> list[str]:
    times = [timestamp(moment) if moment else "" for moment in (row.start_time, row.end_time)]
    applier = [f"{row.applied_by} (apply)"] if row.applied_by else []
    people = ", ".join(dict.fromkeys([*applier, *map(_who, row.actions)]))
    changed = ", ".join([*row.images, *row.sources, *row.fields]) or (
        "" if row.is_request else "the pod template"
    )
    outcome = "Undone" if row.undone else row.outcome or "Running"
    return [str(row.number or ""), row.revision, changed, outcome, *times, people]


def _who(action: Action) -> str:
    overrode = f", overriding {', '.join(action.overrode)}" if action.overrode else ""
    return f"{action.user} ({action.verb}{overrode})"
