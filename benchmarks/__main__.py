"""`make bench ARGS="--reloader PATH --wave PATH"`"""

import argparse
import inspect
import os
import platform
import re
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.metadata import version
from pathlib import Path

import uvloop

from benchmarks import (
    analysis,
    commands,
    deploys,
    fan_out,
    harm,
    helm_upgrades,
    idle,
    latency,
    memory,
    pod_creation,
    protect,
    release_comparison,
    release_load,
    scale,
    soak,
    throughput,
    upgrades,
    writes,
)
from benchmarks.contenders import Build, Peers
from benchmarks.results import Row
from tidegate.errors import Failure
from tidegate.sandbox.programs import ensure_programs
from tidegate.terminal import print_table, say

_Measure = Callable[..., Coroutine[None, None, list[Row]]]
_MEASURES: dict[str, _Measure] = {
    "throughput": throughput.measure,
    "deploys": deploys.measure,
    "latency": latency.measure,
    "pod-creation": pod_creation.measure,
    "memory": memory.measure,
    "fan-out": fan_out.measure,
    "upgrades": upgrades.measure,
    "idle": idle.measure,
    "release-reads": release_load.first_pause,
    "release-waiting": release_load.waiting,
    "releases-at-once": release_load.at_once,
    "release-requests": release_comparison.requests,
    "release-abort": release_comparison.abort,
    "release-memory": release_comparison.memory,
    "protect": protect.measure,
    "writes": writes.measure,
    "commands": commands.measure,
    "scale": scale.measure,
    "soak": soak.measure,
    "helm-upgrades": helm_upgrades.measure,
    "harm": harm.measure,
    "analysis": analysis.measure,
}
# Each is a flag, and is given to the measures that have a parameter of that name.
_SIZES = {
    "workloads": "how many",
    "idle_seconds": "how long it rests",
    "churn_seconds": "how long the churn lasts",
    "runs": "how often each is timed",
}


def _takes(measure: _Measure, size: str) -> bool:
    return size in inspect.signature(measure).parameters


def _program(text: str) -> Path:
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program; give the path of the peer's binary")
    return Path(text).resolve()


def _build(text: str) -> Build:
    program, _, source = text.partition(",")
    if not (source and Path(source).is_dir()):
        raise argparse.ArgumentTypeError(f"{text} names no folder; give BINARY,FOLDER with the peer's source")
    return Build(_program(program), Path(source).resolve())


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a count; give a whole number above 0")
    return int(text)


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {models[0]}, Python {platform.python_version()}, kopf {version('kopf')}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Tidegate beside its peers.")
    parser.add_argument("--reloader", type=_program, help="Reloader's binary")
    parser.add_argument("--wave", type=_program, help="Wave's binary")
    for flag in "--argo-rollouts", "--flagger", "--kruise-rollouts":
        parser.add_argument(flag, type=_build, metavar="BINARY,FOLDER", help="its binary and its source")
    parser.add_argument("--only", choices=_MEASURES, action="append", help="run this measure alone")
    parser.add_argument(
        "--case", choices=helm_upgrades.CASES, action="append", help="of helm-upgrades, run this case alone"
    )
    for name, meaning in _SIZES.items():
        takers = ", ".join(each for each, measure in _MEASURES.items() if _takes(measure, name))
        parser.add_argument(f"--{name.replace('_', '-')}", type=_count, help=f"of {takers}: {meaning}")
    args = parser.parse_args()
    sizes = {name: value for name in _SIZES if (value := getattr(args, name))}
    measures = {
        name: partial(measure, **{size: value for size, value in sizes.items() if _takes(measure, size)})
        for name, measure in _MEASURES.items()
    }
    measures["helm-upgrades"] = partial(measures["helm-upgrades"], names=args.case or ())
    peers = Peers(args.reloader, args.wave, args.argo_rollouts, args.flagger, args.kruise_rollouts)
    say(_machine())
    failed = False
    for name in args.only or (["helm-upgrades"] if args.case else measures):
        say(f"\n{name}", "bold")
        try:
            ensure_programs()
            rows = uvloop.run(measures[name](peers))
            print_table(["measure", "figure", "target", ""], [row.cells for row in rows])
        except Failure as error:
            say(f"could not measure: {error}", stderr=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
