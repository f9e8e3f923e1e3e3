"""The flags of `tidegate explain`, and which explanation they ask for."""

from typing import Annotated

import typer

from cluster.api import Api
from rules.config.kinds import KINDS, kind_called
from tidegate.commands.explain.diff import explain_diff
from tidegate.commands.explain.namespace import explain_namespace
from tidegate.commands.explain.service import explain_service
from tidegate.commands.explain.workload import explain_workload
from tidegate.commands.options import Context, Format, Kubeconfig, Namespace, Output, OwnNamespace
from tidegate.commands.rollout.lookup import run
from tidegate.errors import Failure
from tidegate.reports.workload import find_workload


def explain(
    subject: Annotated[
        str, typer.Argument(metavar="KIND/NAME", help="Such as deploy/web, svc/web or ns/shop.")
    ],
    namespace: Namespace = "",
    output: Output = Format.text,
    diff: Annotated[
        bool,
        typer.Option("--diff", help="Show which keys of the copied config differ between two revisions."),
    ] = False,
    start: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="REVISION",
            help="With --diff: a revision's number, template or live. Default: the last with other config.",
        ),
    ] = "",
    end: Annotated[
        str, typer.Option("--to", metavar="REVISION", help="With --diff: the same. Default: template.")
    ] = "",
    own_namespace: OwnNamespace = "tidegate-system",
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Show why a workload rolled or did not, what protects a Namespace, or a Service's NetworkPolicy."""
    word, _, name = subject.partition("/")
    kind = kind_called(word)
    is_namespace = word.lower() in ("ns", "namespace", "namespaces")
    if not name or not (kind or is_namespace or word.lower() in ("svc", "service", "services")):
        known = ", ".join([*(each.name.lower() for each in KINDS), "service", "namespace"])
        raise Failure(f"cannot explain {subject!r}; write KIND/NAME, where KIND is one of {known}", 2)
    if diff and not kind:
        raise Failure("--diff compares a workload's revisions; give one, such as deploy/web", 2)
    if (start or end) and not diff:
        raise Failure("--from and --to choose what --diff compares; add --diff", 2)

    async def show(api: Api, where: str) -> None:
        if is_namespace:
            await explain_namespace(api, name, own_namespace, output)
        elif kind is None:
            await explain_service(api, where, name, own_namespace, output)
        else:
            workload = await find_workload(api, kind, where, name, own_namespace)
            if diff:
                await explain_diff(api, kind, workload, start, end, own_namespace, output)
            else:
                await explain_workload(api, kind, workload, own_namespace, output)

    run(show, namespace, kubeconfig, context)
