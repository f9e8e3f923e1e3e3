"""`tidegate changes`: what has changed lately, who applied it, and how it ended."""

from typing import Annotated

import typer

from cluster.api import Api
from rules.kube.timestamps import timestamp
from rules.views.timeline import Change
from tidegate.commands.options import Context, Format, Kubeconfig, Namespace, Output, print_as
from tidegate.commands.rollout.lookup import run
from tidegate.reports.timeline import read_timeline
from tidegate.since import moment_of
from tidegate.terminal import print_table, say

_HEADINGS = ["TIME", "NAMESPACE", "OBJECT", "TYPE", "OUTCOME", "BY", "WHAT"]


def changes(
    since: Annotated[str, typer.Option(help="From this time on: 15m, or 2026-01-31T12:00:00Z.")] = "1h",
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")] = False,
    namespace: Namespace = "",
    output: Output = Format.text,
    kubeconfig: Kubeconfig = "",
    context: Context = "",
) -> None:
    """Show each recent release, reload, undo and guard, who applied it, and how it ended."""
    earliest = moment_of(since)

    async def show(api: Api, namespace: str) -> None:
        answer = await read_timeline(api, "" if everywhere else namespace, earliest)
        if output != Format.text:
            print_as(output, answer)
            return
        if answer["changes"]:
            print_table(_HEADINGS, map(_cells, answer["changes"]))
        else:
            where = "" if everywhere else f" in namespace {namespace}"
            say(f"No change is on record{where} since {timestamp(earliest)}.", stderr=True)
        for note in answer["notes"]:
            say(note, stderr=True)

    run(show, namespace, kubeconfig, context)


def _cells(change: Change) -> list[str]:
    people = [change.user, *(f"{each.user} ({each.verb})" for each in change.actions)]
    by = ", ".join(dict.fromkeys(filter(None, people))) or "-"
    what = change.what + (f": {change.message}" if change.message and change.outcome != "Promoted" else "")
    subject = f"{change.kind.lower()}/{change.name}"
    return [timestamp(change.time), change.namespace, subject, change.type, change.outcome, by, what]
