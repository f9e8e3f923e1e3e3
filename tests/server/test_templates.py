"""Which changes of a pod spec may be only fields that the API server will drop."""

import pytest

from rules.kube.templates import added_fields

OLD = {"containers": [{"name": "a", "tty": True}, {"name": "b"}]}


@pytest.mark.parametrize(
    ("new", "added"),
    [
        (OLD, set()),
        (OLD | {"gated": {"on": 1}}, {("gated",), ("gated", "on")}),
        ({"containers": [OLD["containers"][0], {"name": "b", "gated": 1}]}, {("containers", "gated")}),
        # Another container has this field, so it is stored.
        ({"containers": [OLD["containers"][0], {"name": "b", "tty": True}], "gated": 1}, set()),
        ({"containers": [OLD["containers"][0], {"name": "c"}], "gated": 1}, set()),
        ({"containers": [{"name": "a"}, {"name": "b"}], "gated": 1}, set()),
        ({"containers": [*OLD["containers"], {"name": "c"}], "gated": 1}, set()),
    ],
)
def test_added_fields_count_only_if_nothing_else_differs(new, added):
    assert added_fields(new, OLD) == added
