"""A Rollout that cannot work is refused at apply time, and offline by the same rules."""

from tidegate.demo.stage import EXAMPLES, Stage

_FAULTS = ("headers[0].value", "matches[0].path", "steps[1].traffic", "pause.duration")


def play(stage: Stage) -> None:
    example = EXAMPLES / "refused-rollout.yaml"
    stage.heading("A traffic strategy that cannot work is refused")
    stage.tell("This Rollout has four faults. One is a path match, which nginx's canary cannot express.")
    applied = stage.kubectl("apply", "-f", example, check=False)
    stage.expect(
        applied.returncode and all(fault in applied.stderr for fault in _FAULTS),
        "a refusal that names all four faults, each with its cure",
    )
    stage.tell("The same rules run with no cluster, for CI.")
    linted = stage.tidegate("lint", example, check=False)
    stage.expect(
        linted.returncode == 1 and all(fault in linted.stdout for fault in _FAULTS),
        "the same four faults from lint, by file and line",
    )
