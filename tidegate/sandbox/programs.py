"""Installs programs from conda-forge into the user's cache, once."""

import asyncio
import fcntl
import hashlib
import multiprocessing
import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tidegate.errors import Failure
from tidegate.terminal import say

# `make versions-test` sets these, to run the tests on other versions.
KUBERNETES_VERSION = os.environ.get("TIDEGATE_TEST_KUBERNETES") or "1.34.3"
HELM_VERSION = os.environ.get("TIDEGATE_TEST_HELM") or "4.2"
CONTROL_PLANE = ("etcd", f"kubernetes-server={KUBERNETES_VERSION}", f"kubernetes-client={KUBERNETES_VERSION}")
HELM = (f"kubernetes-helm={HELM_VERSION}",)
HELM_3 = HELM if HELM_VERSION.startswith("3") else ("kubernetes-helm=3.19",)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tidegate"


def ensure_programs(packages: Sequence[str] = CONTROL_PLANE) -> Path:
    """The `bin` folder that holds these conda packages' programs."""
    prefix = cache_folder() / hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:12]
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = (prefix.parent / "lock").open("w")
    except OSError as error:
        raise Failure(f"cannot write to {prefix.parent}: {error.strerror}; set XDG_CACHE_HOME") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # rattler's threads can crash an interpreter that is shutting down. Such a child never does.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
                child.submit(_run_install, packages, prefix).result()
            complete.touch()
    return prefix / "bin"


def _run_install(packages: Sequence[str], prefix: Path) -> None:
    asyncio.run(_install(packages, prefix))


async def _install(packages: Sequence[str], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise Failure(
            "the local control plane needs Tidegate's `sandbox` extra. Install it with:\n"
            f"  {sys.executable} -m pip install py-rattler"
        ) from error
    say(f"Installing {', '.join(packages)} from conda-forge into {prefix} (once)", stderr=True)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=prefix.parent / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) // 10**6
        say(f"Fetching {len(records)} packages, {megabytes} MB", stderr=True)
        await rattler.install(
            records, prefix, cache_dir=prefix.parent / "packages", execute_link_scripts=False
        )
    except Exception as error:  # rattler's errors share no base class
        raise Failure(
            f"could not install from conda-forge: {error}\nCheck the network and try again."
        ) from error
