"""The flags that commands share with kubectl."""

import json
from enum import StrEnum
from typing import Annotated

import msgspec
import typer

_COMPLETION_SECONDS = 3


class Format(StrEnum):
    text = "text"
    json = "json"
    yaml = "yaml"


def print_as(output: Format, value: object, *, stream: bool = False, flush: bool = True) -> None:
    """Prints plain data, dataclasses or Structs for a program to read.

    One value of a `stream` is a line of JSON, or a YAML document. Both parse whatever the terminal's
    encoding, and hold no escape sequence.
    """
    data = msgspec.to_builtins(value)
    if output is Format.yaml:
        from tidegate.yaml_text import print_yaml, yaml_text

        print_yaml("---\n" * stream + yaml_text(data))
    else:
        print(json.dumps(data, separators=(",", ":")) if stream else json.dumps(data, indent=2), flush=flush)


def _rollout_names(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    from cluster.api import Api
    from cluster.errors import ClusterError
    from cluster.resources import ROLLOUTS
    from rules.kube.objects import name_of

    async def listed() -> list[str]:
        given = {name: ctx.params.get(name) or "" for name in ("kubeconfig", "context", "namespace")}
        async with (
            asyncio.timeout(_COMPLETION_SECONDS),
            Api.connect(given["kubeconfig"], given["context"]) as api,
        ):
            rollouts = await api.list(ROLLOUTS, given["namespace"] or await api.default_namespace())
        return [name for name in map(name_of, rollouts) if name.startswith(incomplete)]

    try:
        return asyncio.run(listed())
    except (ClusterError, TimeoutError):
        return []  # A message would land in the middle of the line that is being typed.


Kubeconfig = Annotated[str, typer.Option("--kubeconfig", help="The kubeconfig file.", show_default=False)]
Context = Annotated[str, typer.Option("--context", help="The kubeconfig context.", show_default=False)]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", help="The object's namespace. Default: the context's.", show_default=False
    ),
]
OwnNamespace = Annotated[
    str, typer.Option("--tidegate-namespace", envvar="TIDEGATE_NAMESPACE", help="Where Tidegate runs.")
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
RolloutName = Annotated[
    str,
    typer.Argument(
        help="The Rollout's name, or its workload, as deploy/web.",
        show_default=False,
        autocompletion=_rollout_names,
    ),
]
