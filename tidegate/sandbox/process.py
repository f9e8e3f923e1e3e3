"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tidegate.errors import Failure

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)
_reserved: list[socket.socket] = []


def free_port() -> int:
    """A loopback port that the kernel gives to nobody else while this process lives.

    The socket stays bound but never listens, so a server that sets SO_REUSEADDR can take the port, and
    take it again after a restart.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    return int(holder.getsockname()[1])


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 90) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"gave up after {timeout:g} s waiting for {what}")
        time.sleep(0.1)
    return result


class Process:
    """Start it from the main thread: the kernel kills it when the thread that started it ends."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                start_new_session=True,
                preexec_fn=lambda: _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Waits for `condition`, and fails at once, with the log's end, if the process ends first."""

        def holds() -> object:
            if not self.running:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise Failure(f"{self.log.stem} ended with status {self._child.returncode}:\n{tail}")
            return condition()

        wait_until(holds, what)

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def stop(self, timeout: float = 60) -> int:
        self._child.terminate()
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self._child.kill()
        return self._child.wait()
