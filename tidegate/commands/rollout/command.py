"""The commands of `tidegate rollout`, in the order of its help."""

import typer

from tidegate.commands.rollout.check import check
from tidegate.commands.rollout.status import history, list_rollouts, status
from tidegate.commands.rollout.steering import abort, approve, promote, restart, retry, undo
from tidegate.commands.rollout.wait import wait

rollout = typer.Typer(help="Follow and drive a release.", no_args_is_help=True)
rollout.command("list")(list_rollouts)
for command in (status, wait, history, approve, abort, retry, restart, promote, undo, check):
    rollout.command()(command)
