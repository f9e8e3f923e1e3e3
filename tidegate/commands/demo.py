"""`tidegate demo`."""

import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from tidegate.errors import Failure
from tidegate.terminal import say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Stay running afterwards, until Ctrl-C.")] = False,
) -> None:
    """Show Tidegate at work on a throwaway local control plane."""
    if sys.platform != "linux":
        raise Failure("the demo runs a real Kubernetes control plane, which needs Linux")
    from tidegate.demo import analysis, canary, node_ports, protect, refused_rollout, reload, snapshots
    from tidegate.demo.stage import Stage
    from tidegate.sandbox.control_plane import ControlPlane
    from tidegate.sandbox.server import Server

    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with tempfile.TemporaryDirectory(prefix="tidegate-demo-") as folder:
        plane = ControlPlane(Path(folder))
        say("Starting etcd, kube-apiserver and kube-controller-manager on loopback")
        with plane:
            server = Server(plane, "--guard-sources=warn")
            say(f"Starting tidegate run --url {server.url} {' '.join(server.flags)}")
            with server:
                for scene in (protect, reload, snapshots, refused_rollout, canary, analysis, node_ports):
                    scene.play(Stage(plane))
                say("\nEverything happened as described.", "bold green")
                if keep:
                    _stay(plane.kubeconfig, plane.programs, plane.audit_log, server.log, server.metrics_url)


def _stay(kubeconfig: Path, programs: Path, audit_log: Path, server_log: Path, metrics_url: str) -> None:
    say("\nThe cluster is still running. In another terminal:\n")
    say(f"export KUBECONFIG={kubeconfig}")
    say(f'export PATH={Path(sys.executable).parent}:{programs}:"$PATH"')
    say(f"tidegate audit --follow {audit_log}")
    say(f"curl {metrics_url}/metrics")
    say(f"\nTidegate's log is {server_log}. Pods are marked ready, but no container runs.")
    try:
        say("Ctrl-C here stops and removes everything.")
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        say("Stopping")
