"""Whether a reload is left to the Helm upgrade that is under way."""

import json

import pytest

from rules.kube.helm import Record
from rules.reload.helm import is_yet_to_write


def web(image="web:1", annotations=None, **container):
    template = {
        "metadata": {"annotations": annotations},
        "spec": {"containers": [{"name": "web", "image": image, **container}]},
    }
    return {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}}


def stored(image="web:1", annotations=None):
    return web(image, {"tidegate.dev/reload-hash": "1"} | (annotations or {}), imagePullPolicy="Always")


NOTE = {"note": "a"}


@pytest.mark.parametrize(
    ("previous", "upgrade", "live", "expected"),
    [
        pytest.param(web(), web("web:2"), stored(), True, id="a new image"),
        pytest.param(web(), web("web:2"), stored("web:2"), False, id="written"),
        pytest.param(web(), web("web:2", args=[], tty=False), stored("web:2"), False, id="empty fields"),
        pytest.param(web(), web(), stored("hotfix"), False, id="config alone"),
        pytest.param(web("bad"), web(), stored(), False, id="back to what an abort has restored"),
        pytest.param(web(), web(annotations=NOTE), stored(), True, id="an addition"),
        pytest.param(web(), web(annotations=NOTE), stored(annotations=NOTE), False, id="added"),
        pytest.param(web(annotations=NOTE), web(), stored(annotations=NOTE), True, id="a removal"),
        pytest.param(web(annotations=NOTE), web(), stored(), False, id="removed"),
        pytest.param(web(), {}, stored(), False, id="gone from the chart"),
        pytest.param({}, web("web:2"), stored(), False, id="no earlier record"),
    ],
)
def test_only_a_template_that_has_yet_to_arrive_is_waited_for(previous, upgrade, live, expected):
    assert is_yet_to_write(live, Record(json.dumps(upgrade)), Record(json.dumps(previous))) is expected
