"""What a write to a source does to a workload that follows it."""

import pytest
from msgspec.structs import replace

from rules.config.hashing import HashKey
from rules.config.intent import read_intent
from rules.config.kinds import DEPLOYMENT
from rules.config.options import Options
from rules.config.revision import compare
from rules.config.sources import read_source
from rules.config.workload import read_workload
from rules.reload.source_guard import awaiting, impact_of
from rules.reload.stamping import restamped
from tests.reload.objects import OPT_IN, env_from, env_key, secret, workload

KEY = HashKey(bytes(32))
SOURCE = "secret/db"


def content(data):
    return None if data is None else read_source(secret("db", data), Options())


def started(uses, data, annotations=OPT_IN, name="app"):
    obj = workload(name, uses, annotations)
    app = read_workload(obj, DEPLOYMENT, "ns", read_intent(obj, DEPLOYMENT, Options())[0])
    return replace(app, state=restamped(app, compare(app, {SOURCE: content(data)}, KEY), KEY, None).state)


@pytest.mark.parametrize(
    ("uses", "before", "after", "rolled", "broken"),
    [
        (env_key(SOURCE, "k"), {"k": "1"}, {"k": "2"}, 1, 0),
        (env_key(SOURCE, "k"), {"k": "1"}, {"k": "1", "unused": "2"}, 0, 0),
        (env_key(SOURCE, "k"), {"k": "1"}, {}, 0, 1),
        (env_key(SOURCE, "k"), {}, {"other": "1"}, 0, 0),
        (env_key(SOURCE, "k"), None, {"k": "1"}, 0, 0),
        (env_key(SOURCE, "k", optional=True), {"k": "1"}, {}, 1, 0),
        (env_from(SOURCE), {"k": "1"}, None, 0, 1),
        (env_from(SOURCE, optional=True), {"k": "1"}, None, 1, 0),
        (env_from(SOURCE, optional=True), None, {"k": "1"}, 1, 0),
    ],
)
def test_whether_a_write_rolls_or_breaks_a_workload(uses, before, after, rolled, broken):
    impact = impact_of(SOURCE, content(before), content(after), [started(uses, before)], KEY)
    assert (len(impact.rolled), len(impact.broken)) == (rolled, broken)


def test_a_source_that_the_workload_excludes_is_not_guarded():
    app = started(env_from(SOURCE), {}, OPT_IN | {"tidegate.dev/reload-except": SOURCE})
    assert impact_of(SOURCE, content({}), None, [app], KEY).broken == []


def test_many_workloads_are_counted_and_a_few_are_named():
    apps = [started(env_from(SOURCE), {"k": "1"}, name=f"app-{n}") for n in range(40)]
    told = impact_of(SOURCE, content({"k": "1"}), content({"k": "2"}), apps, KEY).rolls
    assert "roll 40 workloads" in told and told.endswith("Deployment app-4 and 35 more")


@pytest.mark.parametrize(
    ("before", "after", "window", "waits"),
    [
        ({"k": "1"}, {"k": "2"}, {}, True),
        ({"k": "1"}, {"k": "1", "unused": "2"}, {}, False),
        (None, {"k": "1"}, {}, True),
        ({}, {"k": "1"}, {}, True),
        ({"k": "1"}, {"k": "2"}, {"tidegate.dev/reload-window": "0 12 * * * for 1h"}, False),
    ],
)
def test_a_deploy_tool_waits_for_a_roll_or_for_config_that_was_missing(before, after, window, waits):
    app = started(env_key(SOURCE, "k"), before, OPT_IN | window)
    assert awaiting(SOURCE, content(before), content(after), [app], KEY, now=0) == [app] * waits
