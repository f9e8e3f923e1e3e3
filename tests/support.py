"""Helpers that any test may use."""

import contextlib
import fcntl
import json
import os
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.forked import run_forked
from tidegate.sandbox.control_plane import TIDEGATE

ROOT = Path(__file__).parent.parent
# On a busy machine, quick polling only takes the CPU from what it waits for.
LONGEST_POLL_SECONDS = 0.75


def eventually(check, timeout=90):
    """Calls `check` until it returns something true without failing an assertion, and returns that."""
    began = time.monotonic()
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except AssertionError:
            if time.monotonic() > began + timeout:
                raise
        time.sleep(min(0.15 + (time.monotonic() - began) / 5, LONGEST_POLL_SECONDS))


def side_by_side(*calls):
    """Their results, in order."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def needs(available, reason):
    """Skips a test whose system program is missing, except in CI, which installs them all."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def wait_for_install(script):
    """`.ci/run` installs the largest programs while tests run, and locks each script until it has ended."""
    with (ROOT / ".ci/install" / script).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)


def run_tidegate(*args, stdin=b"", env=None):
    """Runs a command that needs no cluster. Only a new interpreter is sure to see all of `env`."""
    if env:
        command = [*TIDEGATE, *map(str, args)]
        done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | env, check=False)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    else:
        done = run_forked(args, stdin)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def samples_of(server, name):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{server.metrics_url}/metrics") as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    return [sample for family in families for sample in family.samples if sample.name == name]


def metric(server, name, /, **labels):
    """The sum of a running server's samples with this name and these labels."""
    return sum(sample.value for sample in samples_of(server, name) if labels.items() <= sample.labels.items())


def assert_no_diff(kubectl, objects, *flags):
    """kubectl reads each object twice, and shows a status that changed in between."""

    def is_same():
        done = kubectl.send("diff", *flags, objects=objects, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return eventually(is_same, timeout=20)


def events(kubectl, reason):
    return kubectl.get("events", f"--field-selector=reason={reason}")["items"]


def events_about(kubectl, reason, *names):
    """Each object's message, once these have theirs. An Event is written after what it tells of."""

    def messages():
        told = {each["involvedObject"]["name"]: each["message"] for each in events(kubectl, reason)}
        assert told.keys() >= set(names), told
        return told

    return eventually(messages)


def audit_events(plane, namespace):
    lines = plane.audit_log.read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines if f'"namespace":"{namespace}"' in line]


@contextlib.contextmanager
def continuously(action):
    """Calls `action(n)` again and again in a thread. Yields the results so far; an error fails the test."""
    results, errors, stop = [], [], threading.Event()

    def loop():
        while not stop.wait(0.05) and not errors:
            try:
                results.append(action(len(results)))
            except Exception as error:
                errors.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()
        assert not errors, errors[0]
