"""A demo scene."""

from tidegate.demo.stage import Stage


def play(stage: Stage) -> None:
    pass
