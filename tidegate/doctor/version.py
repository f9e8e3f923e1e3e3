"""Whether the cluster is new enough."""

import re
from collections.abc import AsyncIterator

from cluster.api import Api
from tidegate.doctor.result import Result
from tidegate.installation import Installation

# Chart.yaml says which features set it.
LEAST_VERSION = (1, 30)
_NEED = "Tidegate needs Kubernetes {}.{} or later.".format(*LEAST_VERSION)


async def kubernetes_version(api: Api, _: Installation) -> AsyncIterator[Result]:
    yield judge_version((await api.request("GET", "/version"))["gitVersion"])


def judge_version(version: str) -> Result:
    if not (numbers := re.match(r"v?(\d+)\.(\d+)", version)):
        return Result("warning", f"the API server's version, {version}, cannot be read", _NEED)
    if tuple(map(int, numbers.groups())) < LEAST_VERSION:
        return Result("failed", f"Kubernetes {version} is too old", f"{_NEED} Upgrade the cluster.")
    return Result("ok", f"Kubernetes {version}")
