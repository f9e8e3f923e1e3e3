"""Rewrites crds/rollout.yaml from the Rollout's types: `python -m manifests.generate_crd`."""

from pathlib import Path

import yaml

from rules.rollouts.schema import rollout_crd

CRD_FILE = Path(__file__).parent / "crds" / "rollout.yaml"


def crd_text() -> str:
    heading = "# Generated from rules/rollouts by `python -m manifests.generate_crd`. Do not edit.\n"
    return heading + yaml.safe_dump(rollout_crd(), sort_keys=False, width=110)


if __name__ == "__main__":
    CRD_FILE.write_text(crd_text())
