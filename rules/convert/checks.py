"""What both peers' metrics share on their way to `spec.analysis`."""

import re
from itertools import count
from urllib.parse import urlsplit

from rules.analysis.hosted import is_datadog, workspace_region
from rules.api.analysis import DATADOG_SOURCE
from rules.convert.draft import Draft, DraftCheck
from rules.convert.fields import Field
from rules.kube.objects import Json


class NoCounterpart(Exception):
    """Why a metric cannot become a check."""


def add_check(draft: Draft, origin: Field, check: Json, step: Json | None = None) -> DraftCheck:
    """Names it after the metric. A check that several steps ask for is added once."""
    wanted = _as_name(origin["name"].required(""))
    for earlier in draft.checks:
        if earlier.origin == origin and earlier.check == {"name": earlier.check["name"], **check}:
            earlier.steps.append(step)
            return earlier
    taken = {"pods", *(each.check["name"] for each in draft.checks)}
    names = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    name = next(name for name in names if name not in taken)
    draft.checks.append(DraftCheck({"name": name, **check}, origin, [step]))
    return draft.checks[-1]


def source_of(address: Field, url: str) -> Json:
    """A Rollout may not name a URL, so the source is called after the address's host."""
    if not url:
        return {}
    try:
        # All of Amazon's workspaces in a region have one host.
        workspace = workspace_region(url) and re.search(r"/(ws-[^-/]+)", url)
        name = _as_name(workspace[1] if workspace else (urlsplit(url).hostname or "").split(".")[0])
    except ValueError:
        raise NoCounterpart("has an address that is not a URL") from None
    address.note("todo", f"becomes the source {name}; start Tidegate with --metric-sources {name}=ADDRESS")
    return {"source": name}


def datadog_source(at: Field, secret: str, url: str = "") -> Json:
    """Each Secret may be of another organisation, so the source is called after it."""
    name = _as_name(secret or DATADOG_SOURCE)
    try:
        site = f"https://{urlsplit(url).hostname}" if is_datadog(url) else "SITE"
    except ValueError:
        raise NoCounterpart("has an address that is not a URL") from None
    cure = f"start Tidegate with --metric-sources {name}={site}, and put the keys' Secret in sourceSecrets"
    at.note("todo", f"asks the source {name}; {cure}")
    return {} if name == DATADOG_SOURCE else {"source": name}


def _as_name(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "unnamed"
