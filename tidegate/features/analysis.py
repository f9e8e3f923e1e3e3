"""Judge canaries by their checks."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from cluster.resources import (
    ACCESS_REVIEWS,
    CONTROLLER_REVISIONS,
    CRON_JOBS,
    JOBS,
    PODS,
    REPLICA_SETS,
    ROLLOUTS,
    SERVICES,
)
from controller.rollouts.analysis.proxies import Proxies
from controller.rollouts.analysis.reconciler import Analyses
from controller.rollouts.analysis.sources import Sources
from controller.rollouts.routing.reading import ROUTE_RESOURCES
from controller.rollouts.workloads import WORKLOAD_RESOURCES
from rules.analysis.endpoints import INSTALLED
from rules.analysis.hosted import (
    AMAZON_PROMETHEUS,
    REGION,
    Signing,
    base_url,
    datadog_url,
    is_hosted,
    workspace_region,
)
from rules.api.analysis import DATADOG_SOURCE, DEFAULT_SOURCE
from rules.validation.analysis import is_short_name
from tidegate.errors import Failure
from tidegate.features.feature import Feature, Permission, Runtime, Work, may
from tidegate.features.rollouts import watches_of
from tidegate.settings import is_http_url, items, text
from webhook.rollouts.analysis import analysis_hook


def named_source(entry: str) -> tuple[str, str]:
    """The complaints leave the URL out, for it may hold a password."""
    name, _, url = (part.strip() for part in entry.partition("="))
    if not is_short_name(name) or not url:
        raise ValueError("write each source as NAME=URL, such as default=http://prometheus.monitoring:9090")
    if datadog_url(url) and name == DEFAULT_SOURCE:
        raise ValueError(f"the source {name} is asked in PromQL; call Datadog {DATADOG_SOURCE}")
    if not is_http_url(url := datadog_url(url) or url) or "?" in url or "#" in url:
        raise ValueError(f"source {name} needs a URL that starts with https:// or http://, with no ? or #")
    if "@" in urlsplit(url).netloc:
        raise ValueError(f"source {name} has credentials in its URL; put them under --source-credentials")
    if urlsplit(url).scheme == "http" and is_hosted(url):
        raise ValueError(f"source {name} would be sent its keys unencrypted; write https://")
    return name, base_url(url)


def signed_source(entry: str) -> tuple[str, Signing]:
    if not (found := re.fullmatch(rf"([^=]+)=({REGION})(?:/([-a-z0-9]+))?", entry)):
        raise ValueError("write NAME=REGION or NAME=REGION/SERVICE, such as default=eu-west-1")
    return found[1], Signing(found[2], found[3] or AMAZON_PROMETHEUS)


def source_role(entry: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([^=]+)=(arn:[-a-z]+:iam::\d{12}:role/\S+)", entry)):
        raise ValueError("write NAME=ARN, such as default=arn:aws:iam::123456789012:role/metrics")
    return found[1], found[2]


def proxy_endpoint(entry: str) -> tuple[str, str]:
    if entry.partition("=")[0].strip() not in INSTALLED:
        example = "traefik=http://10.0.0.5:9100/metrics"
        raise ValueError(f"write PROXY=URL, such as {example}; the proxies are {', '.join(INSTALLED)}")
    name, url = named_source(entry)
    return name, url if urlsplit(url).path else url + INSTALLED[name].path


@dataclass(frozen=True)
class AnalysisSettings:
    metric_sources: tuple[tuple[str, str], ...] = items(
        [], "NAME=URL of each Prometheus API, Datadog site or web endpoint that checks may ask.", named_source
    )
    sigv4_sources: tuple[tuple[str, Signing], ...] = items(
        [],
        "NAME=REGION[/SERVICE] of each source to sign for AWS. A workspace's own URL needs none.",
        signed_source,
    )
    sigv4_roles: tuple[tuple[str, str], ...] = items(
        [], "NAME=ARN of a role to assume for a signed source, such as another account's.", source_role
    )
    proxy_metrics: tuple[tuple[str, str], ...] = items(
        [], "PROXY=URL of each of a proxy's own metrics endpoints, if its pods are not found.", proxy_endpoint
    )
    source_credentials: str = text(
        "/etc/tidegate/sources",
        "Holds a folder for each source, with its token, keys, headers or certificates.",
    )

    def __post_init__(self) -> None:
        if len(dict(self.metric_sources)) < len(self.metric_sources):
            raise Failure("--metric-sources: two sources have one name; rename one", exit_code=2)
        for name in dict(self.sigv4_sources).keys() - dict(self.metric_sources):
            raise Failure(f"--sigv4-sources: {name!r} is not a source; add it to --metric-sources", 2)
        for name in dict(self.sigv4_roles).keys() - self.signing:
            raise Failure(f"--sigv4-roles: {name!r} is not a signed source; add it to --sigv4-sources", 2)

    @property
    def signing(self) -> dict[str, Signing]:
        regions, roles = (
            {name: workspace_region(url) for name, url in self.metric_sources},
            dict(self.sigv4_roles),
        )
        signed = {name: Signing(one) for name, one in regions.items() if one} | dict(self.sigv4_sources)
        return {name: replace(one, role=roles.get(name, "")) for name, one in signed.items()}


def _controller(runtime: Runtime, settings: AnalysisSettings) -> Work:
    sources = Sources(dict(settings.metric_sources), Path(settings.source_credentials), settings.signing)
    return Analyses(watches_of(runtime), sources, Proxies(runtime.api, settings.proxy_metrics)).run


FEATURE = Feature(
    "analysis",
    "Measure the checks of Rollouts that have spec.analysis.",
    AnalysisSettings,
    hooks=lambda runtime, settings: [analysis_hook(runtime.api, dict(settings.metric_sources))],
    controller=_controller,
    permissions=[
        Permission(["webhook", "controller"], CRON_JOBS.group, [CRON_JOBS.plural], ["get"]),
        Permission(["controller"], ROLLOUTS.group, [f"{ROLLOUTS.plural}/status"], ["patch"]),
        Permission(["controller"], ACCESS_REVIEWS.group, [ACCESS_REVIEWS.plural], ["create"]),
        *may("controller", [ROLLOUTS], "get", "list", "watch"),
        *may("controller", [PODS], "list", "watch"),
        *may("controller", WORKLOAD_RESOURCES.values(), "get"),
        *may("controller", [*dict.fromkeys(ROUTE_RESOURCES.values()), SERVICES], "get", "list"),
        *may("controller", [REPLICA_SETS, CONTROLLER_REVISIONS], "list"),
        *may("controller", [JOBS], "get", "create", "delete"),
    ],
)
