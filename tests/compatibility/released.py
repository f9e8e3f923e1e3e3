"""An earlier Tidegate, installed from git history with the dependencies that it locked."""

import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import Server
from tests.support import ROOT, needs
from tidegate.sandbox.control_plane import TIDEGATE

BEFORE_THE_LABEL, LAST_RELEASE = "d7af3b4", "2f037ea"


class MissingCommit(Exception):
    pass


class Released:
    """The installation is kept in `.venv/released/`, so only the first use needs pip."""

    def __init__(self, commit):
        found = subprocess.run(
            ["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True
        )
        if found.returncode:
            raise MissingCommit(
                f"this checkout lacks commit {commit}, the release to start from. "
                "Run `git fetch --unshallow`, or use a full clone"
            )
        self.commit, home = commit, ROOT / ".venv/released" / commit
        # Isolated, so that PYTHONPATH cannot put the working tree in its place.
        self.command = (str(home / "bin/python"), "-I", "-m", "tidegate")
        home.parent.mkdir(exist_ok=True)
        with home.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "ready").exists():
                _install(commit, home)

    def server(self, plane, *flags):
        server = Server(plane, *flags)
        server._command[: len(TIDEGATE)] = self.command
        return server

    def run(self, plane, *arguments):
        """Runs the released command line, which must succeed, and returns its output."""
        env = os.environ | {"KUBECONFIG": str(plane.kubeconfig)}
        done = subprocess.run([*self.command, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def needed(commit):
    try:
        return Released(commit)
    except MissingCommit as error:
        needs(False, str(error))


def _install(commit, home):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", "--without-pip", home], check=True)
        wanted = ["--quiet", "--constraint", Path(folder, "requirements.lock"), folder]
        pip = [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-compile"]
        subprocess.run([*pip, *wanted], check=True)
    (home / "ready").touch()
