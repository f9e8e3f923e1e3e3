"""The image that the Dockerfile makes."""

import json
import tarfile

import pytest


@pytest.mark.early  # The chart's test then finds the image built, and keeps no lab waiting.
def test_the_image_builds_offline_and_runs_as_a_numbered_user(image_archive):
    with tarfile.open(image_archive) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
    assert (config["User"], config["Entrypoint"]) == ("65532:65532", ["tidegate"])
