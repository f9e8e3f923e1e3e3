"""`tidegate explain`."""

import asyncio
from typing import Annotated

import typer

from cluster.api import Api
from rules.reload.kinds import KINDS, kind_called
from tidegate.commands.explain_service import explain_service
from tidegate.commands.explain_workload import explain_workload
from tidegate.commands.options import Context, Format, Kubeconfig, Namespace, Output
from tidegate.errors import Failure


def explain(
    subject: Annotated[str, typer.Argument(metavar="KIND/NAME", help="Such as deploy/web or svc/web.")],
    namespace: Namespace = "",
    output: Output = Format.text,
    own_namespace: Annotated[
        str, typer.Option("--tidegate-namespace", envvar="TIDEGATE_NAMESPACE", help="Where Tidegate runs.")
    ] = "tidegate-system",
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Show why a workload rolled or did not, or why a Service has its NetworkPolicy or none."""
    word, _, name = subject.partition("/")
    kind = kind_called(word)
    if not name or not (kind or word.lower() in ("svc", "service", "services")):
        known = ", ".join([*(each.name.lower() for each in KINDS), "service"])
        raise Failure(f"cannot explain {subject!r}; write KIND/NAME, where KIND is one of {known}", 2)

    async def run() -> None:
        async with Api.connect(kubeconfig, context) as api:
            where = namespace or await api.default_namespace()
            if kind:
                await explain_workload(api, kind, where, name, own_namespace, output)
            else:
                await explain_service(api, where, name, own_namespace, output)

    asyncio.run(run())


def register(app: typer.Typer) -> None:
    app.command()(explain)
