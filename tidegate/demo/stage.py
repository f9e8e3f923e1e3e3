"""What a scene plays on: a cluster with Tidegate running, and a narrator."""

import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tidegate.errors import Failure
from tidegate.sandbox.control_plane import MANIFESTS, ControlPlane
from tidegate.terminal import say

EXAMPLES = MANIFESTS / "examples"


@dataclass(frozen=True)
class Stage:
    """`kubectl` and `tidegate` run for real, and show the command and its output."""

    plane: ControlPlane

    def heading(self, text: str) -> None:
        say(f"\n== {text}", "bold")

    def tell(self, text: str) -> None:
        say(text, "cyan")

    def expect(self, holds: object, what: str) -> None:
        if not holds:
            raise Failure(f"the demo expected {what}, and it did not happen")
        say(f"ok: {what}", "green")

    def kubectl(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        self._echo("kubectl", args)
        return _shown(self.plane.kubectl.run(*args, check=False), check)

    def tidegate(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        self._echo("tidegate", args)
        return _shown(self.plane.tidegate(*args), check)

    def _echo(self, program: str, args: tuple[str | Path, ...]) -> None:
        short = [
            str(arg).replace(str(MANIFESTS), "manifests").replace(f"{self.plane.folder}/", "") for arg in args
        ]
        say(f"$ {shlex.join([program, *short])}", "yellow")
        sys.stdout.flush()


def _shown(done: subprocess.CompletedProcess[str], check: bool) -> subprocess.CompletedProcess[str]:
    for line in (done.stderr + done.stdout).splitlines():
        say(f"  {line.rstrip()}")
    if check and done.returncode:
        raise Failure(f"that command ended with status {done.returncode}")
    return done
