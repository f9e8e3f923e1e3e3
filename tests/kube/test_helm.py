import base64
import gzip
import json

import pytest

from rules.kube.helm import Record, read_record

SERVICE = "kind: Service\nmetadata: {name: web}\n"


def secret(packed):
    return {"data": {"release": base64.b64encode(base64.b64encode(packed)).decode()}}


def test_a_record_gives_its_objects_and_the_jobs_that_ran_before_them():
    hooks = [
        {"name": "migrate", "kind": "Job", "events": ["pre-upgrade"], "last_run": {"phase": "Succeeded"}},
        {"name": "not-reached", "kind": "Job", "events": ["pre-upgrade"], "last_run": {"phase": ""}},
        {"name": "after", "kind": "Job", "events": ["post-upgrade"], "last_run": {"phase": "Failed"}},
        {"name": "rights", "kind": "Role", "events": ["pre-upgrade"], "last_run": {"phase": "Succeeded"}},
    ]
    manifest = f"---\nkind: ServiceAccount\nmetadata: {{name: web}}\n---\n[Service, web\n---\n{SERVICE}"
    record = read_record(secret(gzip.compress(json.dumps({"manifest": manifest, "hooks": hooks}).encode())))
    assert record.jobs_run_before() == ["Job migrate"]
    assert record.find("Service", "web")["kind"] == "Service" and record.find("Service", "we") is None


@pytest.mark.parametrize(
    "unreadable",
    [{}, {"data": {"release": "é"}}, secret(b"plain"), secret(gzip.compress(b'{"manifest": 1}'))],
)
def test_a_record_that_cannot_be_read_is_empty(unreadable):
    assert read_record(unreadable) == Record()


@pytest.mark.parametrize("rest", ["a: &a [1]\nb: *a", "a: " + "[" * 1500, "a: 2020-13-45"])
def test_an_object_that_is_unsafe_to_read_is_passed_over(rest):
    assert Record(SERVICE + rest).find("Service", "web") is None
