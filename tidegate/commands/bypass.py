"""`tidegate bypass`. It needs nothing of a running Tidegate, and can be run again."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import typer

from cluster.api import Api
from cluster.errors import ClusterError
from controller.rollouts import bypass as bypassing
from controller.rollouts.bypass import Subject
from controller.rollouts.many import for_many
from controller.rollouts.naming import rollouts_naming
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.bypass import Bypass, off_command
from rules.config.kinds import kind_called
from rules.kube.objects import namespace_of
from rules.release.verbs import NotNow
from rules.text import printable
from tidegate.commands.options import Context, Kubeconfig, Namespace
from tidegate.commands.rollout.lookup import run, user_of
from tidegate.errors import Failure
from tidegate.terminal import say

_LONGEST_REASON = 300
_AT_ONCE = 32


def bypass(
    subject: Annotated[
        str, typer.Argument(metavar="KIND/NAME", help="Such as deploy/web.", show_default=False)
    ] = "",
    reason: Annotated[str, typer.Option("--reason", help="Why, for the record.", show_default=False)] = "",
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Every workload that has a Rollout.")
    ] = False,
    off: Annotated[bool, typer.Option("--off", help="End the bypass.")] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Go on though a revision is rejected, only the canary serves or, with --off, a Rollout is "
            "not valid.",
        ),
    ] = False,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Hand a workload back to plain Kubernetes, so that a hotfix ships. Works when Tidegate is down."""
    if bool(subject) == everywhere or (everywhere and namespace):
        raise Failure("give one workload, such as deploy/web, or -A alone for all of them", 2)
    if not off and not 0 < len(reason.strip()) <= _LONGEST_REASON:
        raise Failure(f"--reason: say why, in at most {_LONGEST_REASON} characters; it is recorded", 2)
    word, _, name = subject.partition("/")
    kind = found.name if (found := kind_called(word)) else ""
    if subject and not (name and kind in WORKLOAD_RESOURCES):
        known = ", ".join(map(str.lower, WORKLOAD_RESOURCES))
        raise Failure(f"cannot bypass {subject!r}; write KIND/NAME, where KIND is one of {known}", 2)

    async def work(api: Api, namespace: str) -> None:
        if everywhere:
            chosen = [
                each
                for each in await bypassing.subjects(api)
                if (each.is_bypassed if off else each.is_in_care)
            ]
        else:
            chosen = [await _find(api, kind, namespace, name)]
        record = Bypass(1, reason.strip(), await user_of(api), datetime.now(UTC), force)
        slots = asyncio.Semaphore(_AT_ONCE)

        async def attempt(api: Api, each: Subject) -> str:
            try:
                async with slots:
                    await _carry_out(api, each, record, off=off)
            except (NotNow, ClusterError) as error:
                return printable(f"cannot {'end the bypass of' if off else 'bypass'} {each}: {error}")
            return ""

        if not chosen:
            say("Nothing is bypassed." if off else "No workload has a Rollout.")
        async with for_many(api, [] if off else [namespace_of(each.workload) for each in chosen]) as reader:
            failures = list(filter(None, await asyncio.gather(*(attempt(reader, each) for each in chosen))))
        if failures:
            raise Failure("\n".join(failures))

    run(work, namespace, kubeconfig, context)


async def _carry_out(api: Api, subject: Subject, record: Bypass, *, off: bool) -> None:
    if off:
        await bypassing.end(api, subject, record.user, force=record.forced)
        say(f"{subject} is no longer bypassed.")
        return
    await bypassing.begin(api, subject, record, lambda line: say(printable(f"{subject}: {line}")))
    say(f"{subject} is bypassed: changes ship with no steps. To end that: {off_command(subject.workload)}")


async def _find(api: Api, kind: str, namespace: str, name: str) -> Subject:
    if (workload := await api.find(WORKLOAD_RESOURCES[kind], namespace, name)) is None:
        raise Failure(f"there is no {kind} {name!r} in namespace {namespace!r}; check the name and -n")
    return Subject(workload, await rollouts_naming(api, namespace, kind, name))
