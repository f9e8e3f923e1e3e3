import pytest

from tests.compatibility import samples
from tests.compatibility.released import BEFORE_THE_LABEL, LAST_RELEASE


@pytest.fixture(params=samples.RELEASES)
def each_release(request, monkeypatch):
    """For the formats that every release has stored."""
    monkeypatch.setattr(samples, "release", request.param)


@pytest.fixture(params=[BEFORE_THE_LABEL, LAST_RELEASE])
def each_later_release(request, monkeypatch):
    monkeypatch.setattr(samples, "release", request.param)
