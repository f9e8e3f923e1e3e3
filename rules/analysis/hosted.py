"""What the address of a hosted metric source tells: a site of Datadog's, or a workspace of Amazon's."""

import re
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlsplit

AMAZON_PROMETHEUS: Final = "aps"
REGION: Final = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_SITE: Final = re.compile(r"(?:ap[ip]\.)?((?:[a-z]{2}\d+\.)?(?:datadoghq\.(?:com|eu)|ddog-gov\.com))")
_WORKSPACES: Final = re.compile(
    rf"(?:vpce-[-\w]+\.)?aps-workspaces(?:-fips)?\.({REGION})\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)"
)


@dataclass(frozen=True)
class Signing:
    """How requests are signed with AWS's Signature Version 4."""

    region: str
    service: str = AMAZON_PROMETHEUS
    role: str = ""


def datadog_url(site: str) -> str:
    """The API of a site such as datadoghq.eu. Empty for any other text."""
    return f"https://api.{found[1]}" if (found := _SITE.fullmatch(site)) else ""


def is_datadog(url: str) -> bool:
    return bool(datadog_url(urlsplit(url).hostname or ""))


def workspace_region(url: str) -> str:
    """Empty unless the URL is that of a workspace of Amazon's managed Prometheus."""
    return found[1] if (found := _WORKSPACES.fullmatch(urlsplit(url).hostname or "")) else ""


def is_hosted(url: str) -> bool:
    return is_datadog(url) or bool(workspace_region(url))


def base_url(address: str) -> str:
    """Takes what the vendors' consoles show: a site's bare name, or a workspace's query or write URL."""
    url = datadog_url(address) or address.rstrip("/")
    return re.sub(r"/api/v1/(query|remote_write)$", "", url) if workspace_region(url) else url
