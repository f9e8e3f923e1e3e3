"""For `make lag-test`: controllers are late and tests look often, so a rare race becomes a common one."""

import os
import random
import signal
import threading
import time
from pathlib import Path

from tests import support
from tidegate.sandbox.control_plane import ControlPlane


def stutter(process):
    while process.running:
        for number in signal.SIGSTOP, signal.SIGCONT:
            time.sleep(random.uniform(0.05, 0.5))
            process.signal(number)


def pytest_configure():
    start = ControlPlane.start_workload_controllers

    def start_stuttering(plane):
        start(plane)
        manager = plane.processes["kube-controller-manager"]
        threading.Thread(target=stutter, args=(manager,), daemon=True).start()

    ControlPlane.start_workload_controllers = start_stuttering
    support.LONGEST_POLL_SECONDS = 0.06
    # Each Python that starts from here on runs the `sitecustomize.py` in this folder.
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
