"""`make charts-test`. It needs both cores to itself, so the file's name keeps it out of `make test`."""

import pytest

from tests.protect.charts import FOLDER
from tests.protect.control_plane.test_charts import EVERYTHING, play, pytestmark  # noqa: F401


@pytest.mark.timeout(1200)
def test_every_upgrade_of_every_chart_ends_as_its_user_would_want(own_plane, tmp_path):
    play(own_plane, tmp_path, sorted(each.stem for each in FOLDER.glob("*.yaml")), EVERYTHING)
