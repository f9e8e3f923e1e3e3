"""`tidegate demo`, from a wheel installed outside the checkout."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import ROOT, eventually, metric
from tidegate.sandbox.programs import ensure_programs

pytestmark = pytest.mark.usefixtures("plane_slot")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment that has the wheel, and borrows only the dependencies from this one."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*pip, "--python", folder / "env/bin/python", "install", "--no-deps", wheel], check=True)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin/tidegate"


def run_demo(program, folder, *flags):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": folder}
    return subprocess.Popen([program, "demo", *flags], env=os.environ | {"TMPDIR": str(folder)}, **options)


def read_until(demo, words):
    shown = ""
    while words not in shown:
        line = demo.stdout.readline()
        assert line, shown
        shown += line
    return shown


def processes_in(folder):
    def mentions(process):
        try:
            return f"{folder}/tidegate-demo".encode() in (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if mentions(process)]


def test_the_demo_plays_every_scene_and_keeps_a_cluster_until_ctrl_c(installed, tmp_path):
    with run_demo(installed, tmp_path, "--keep") as demo:
        try:
            shown = read_until(demo, "Ctrl-C here")
            kubeconfig = re.search(r"export KUBECONFIG=(\S+)", shown)[1]
            subprocess.run(
                [ensure_programs() / "kubectl", f"--kubeconfig={kubeconfig}", "get", "deploy/web"], check=True
            )
            assert len(processes_in(tmp_path)) == 5
            printed = SimpleNamespace(metrics_url=re.search(r"curl (http://127.0.0.1:\d+)/metrics", shown)[1])
            assert metric(printed, "tidegate_reloads_total") > 0
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.stdout.read().endswith("Stopping\n")
    assert demo.returncode == 0
    assert re.search(r"default/deployments/web +reload +rolled +configmap/web changed", shown)
    assert shown.count("\n== ") == 7
    assert (processes_in(tmp_path), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_fails_and_leaves_no_process(installed, tmp_path, number):
    with run_demo(installed, tmp_path) as demo:
        try:
            eventually(lambda: len(processes_in(tmp_path)) >= 2)
        finally:
            demo.send_signal(number)
        assert "Traceback" not in demo.stdout.read()
    assert demo.returncode != 0
    eventually(lambda: processes_in(tmp_path) == [])
