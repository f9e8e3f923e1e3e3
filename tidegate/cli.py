"""The `tidegate` command. It imports a command's module only to run it, which keeps every start quick."""

import atexit
import gc
import io
import sys
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from cluster.errors import ClusterError
from tidegate.errors import Failure, first_of
from tidegate.flags import skip_needless_conversions

# Each command's module in tidegate.commands, which defines it under its name, and its line in the help.
COMMANDS = {
    "demo": ("demo", "Show Tidegate at work on a throwaway local control plane."),
    "run": ("servers", "Run the webhook and the controller in one process."),
    "webhook": ("servers", "Run the webhook alone."),
    "controller": ("servers", "Run the controller alone."),
    "explain": ("explain.command", "Show what Tidegate did with a workload or a Service, and why."),
    "audit": ("audit", "Show Tidegate's decisions in an API server audit log."),
    "lint": ("lint", "Check Rollouts and annotations, with no cluster."),
    "plan": ("plan", "Show each step's pods, traffic and routes, with no cluster."),
    "convert": ("convert", "Turn Argo Rollouts and Flagger Canaries into Tidegate's."),
    "doctor": ("doctor", "Check that Tidegate works in a cluster."),
    "changes": ("changes", "Show what has changed, who applied it, and how it ended."),
    "freeze": ("freeze", "Start no release or reload in a namespace, and move no step."),
    "thaw": ("freeze", "End a freeze."),
    "bypass": ("bypass", "Let a hotfix past Tidegate, even while it is down."),
    "uninstall": ("uninstall", "Take Tidegate out of a cluster without restarting anything."),
    "rollout": ("rollout.command", "Follow and drive a release."),
    "dashboard": ("dashboard", "See and steer releases in a browser, with your own rights."),
    "cloud": ("cloud", "Look up addresses in AWS, GCE or OpenStack."),
    "completion": ("completion", "Print the script that completes commands in a shell."),
}
_KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")
_STYLE: dict[str, Any] = {
    "add_completion": False,
    # The boxed help cuts long flags short, and shows a type after each switch.
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}


def _import_structlog_alone() -> None:
    """It would import these too, if installed, for parts that Tidegate does not use: 4 MB and 40 ms."""
    hidden = {"rich", "greenlet"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("structlog")
    finally:
        for name in hidden:
            del sys.modules[name]


@cache
def load_command(name: str) -> Any:
    _import_structlog_alone()
    holder = typer.Typer(**_STYLE)
    command = getattr(import_module(f"tidegate.commands.{COMMANDS[name][0]}"), name)
    if isinstance(command, typer.Typer):
        holder.add_typer(command, name=name)
    else:
        holder.command(name)(command)
    return typer.main.get_group(holder).commands[name]


class _Root(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = {name: TyperCommand(name, help=summary) for name, (_, summary) in COMMANDS.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _with_kubectl_flags_after_the_command(args))


def _with_kubectl_flags_after_the_command(args: list[str]) -> list[str]:
    """`-n shop rollout status web` becomes `rollout status -n shop web`."""
    path: list[str] = []
    flags: list[str] = []
    rest = list(args)
    command: Any = None
    while rest and (command is None or isinstance(command, TyperGroup)):
        word = rest[0]
        if word in _KUBECTL_FLAGS and len(rest) > 1:
            flags += [rest.pop(0), rest.pop(0)]
        elif word.startswith(("-n", *(f"{flag}=" for flag in _KUBECTL_FLAGS))) and word != "-n":
            flags.append(rest.pop(0))
        elif word in (command.commands if command else COMMANDS):
            command = command.commands[word] if command else load_command(word)
            path.append(rest.pop(0))
        else:
            break
    # Short of a whole command, the flags would only hide the help, or the word that is wrong.
    return path + rest if command is None or isinstance(command, TyperGroup) else path + flags + rest


skip_needless_conversions()
app = typer.Typer(
    cls=_Root,
    help="Makes `kubectl apply` safe for config changes, canary releases and node ports.",
    epilog="-n, --context and --kubeconfig may stand anywhere on the line.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    **_STYLE,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tidegate {version('tidegate')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    from tidegate.server.logs import configure_logs

    configure_logs("warning", to_stderr=True)


def main(name: str = "tidegate") -> None:
    # Users' text may not fit the terminal's encoding. Standard error already escapes it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Modules and lists are up to a million objects with no garbage, which would be walked again and again.
    gc.set_threshold(100_000)
    # Collecting every imported module on the way out is a quarter of a short command's time.
    atexit.register(gc.freeze)
    # Teaches Typer the shells, as `add_completion` would, but adds no flags.
    typer.main.get_install_completion_arguments()
    try:
        app(prog_name=name)
    except* (Failure, ClusterError) as group:
        from tidegate.terminal import say

        error = first_of(group)
        say(f"error: {error}", "red", stderr=True)
        exit_code = error.exit_code if isinstance(error, Failure) else 1
    sys.exit(exit_code)
