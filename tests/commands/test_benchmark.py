from benchmarks import commands
from tidegate.cli import COMMANDS


def test_the_benchmark_times_every_command(monkeypatch):
    assert commands.untimed() == []
    monkeypatch.setitem(COMMANDS, "status", ("rollout.status", ""))
    assert commands.untimed() == ["status"]
