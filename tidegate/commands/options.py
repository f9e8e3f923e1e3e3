"""The flags that commands share with kubectl."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    text = "text"
    json = "json"


Kubeconfig = Annotated[str, typer.Option("--kubeconfig", help="The kubeconfig file.", show_default=False)]
Context = Annotated[str, typer.Option("--context", help="The kubeconfig context.", show_default=False)]
Namespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", help="The object's namespace. Default: the context's.", show_default=False
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The form of the output.")]
