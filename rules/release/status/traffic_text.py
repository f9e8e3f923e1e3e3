"""The canary's share of the traffic, in words."""

from rules.api.spec import Match, Step
from rules.api.status import Release
from rules.api.sticky import cookie_of
from rules.release.pods import style_of


def live_traffic(release: Release | None) -> str:
    if release and release.shared_routing and not release.routed:
        return f"by TrafficRouting {release.shared_routing}"
    if release is None or release.direct or (release.pinned and not release.routed):
        return "0%"
    if not style_of(release, release.target.kind).splits_traffic:
        return "100%"
    return traffic_text(release.carried or Step())


def traffic_text(step: Step) -> str:
    if step.mirror is not None:
        return f"0%, {step.mirror} mirrored"
    if step.matches:
        return " or ".join(map(_match, step.matches))
    if cookie_of(step):
        return f"{step.traffic}, sticky"
    return str(step.traffic) if step.routes_traffic else "by pod count"


def _match(match: Match) -> str:
    terms = [f"path {match.path.value}"] if match.path else []
    terms += [f"method {match.method}"] if match.method else []
    for kind, values in (("header", match.headers), ("query", match.query_params)):
        terms += [f"{kind} {value.name}{'~' if value.is_regex else '='}{value.value}" for value in values]
    return " and ".join(terms)
