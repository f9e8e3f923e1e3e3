"""The settings of a sticky release, and whether its routers can keep a client on one side."""

import re
from collections.abc import Iterator
from typing import Final

from rules.api.shared_routing import KIND
from rules.api.spec import RolloutSpec
from rules.findings import Finding, error, warning
from rules.routing.base import Abilities
from rules.validation.paths import plan_path

# Browsers keep no cookie for longer than 400 days.
LONGEST_AGE: Final = 400 * 86_400
COOKIE_NAME: Final = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DOMAIN: Final = re.compile(r"\.?[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){0,9}")


def check_sticky(spec: RolloutSpec) -> Iterator[Finding]:
    if (sticky := spec.plan.sticky) is None:
        return
    path, name = (*plan_path(spec), "sticky"), sticky.cookie_name
    if spec.plan.traffic_routing_ref:
        yield error(path, None, f"cannot be carried out by a {KIND}; use trafficRoutings, or remove it")
    elif spec.routing is None:
        yield error(path, None, "needs a route to set its cookie; add trafficRoutings, or remove it")
    elif not any(step.has_two_sides for step in spec.steps):
        yield warning(path, None, 'has no effect; give a step a traffic of "1%" to "99%", or remove it')
    if name and not COOKIE_NAME.fullmatch(name):
        cure = "use up to 64 letters, digits, dashes and underscores"
        yield error((*path, "cookieName"), name, f"is not a cookie's name; {cure}")
    if not 1 <= sticky.max_age_seconds <= LONGEST_AGE:
        message = f"is not a cookie's lifetime; write 1 to {LONGEST_AGE}"
        yield error((*path, "maxAgeSeconds"), sticky.max_age_seconds, message)
    if sticky.domain and not _DOMAIN.fullmatch(sticky.domain):
        yield error((*path, "domain"), sticky.domain, "is not a domain; write one such as example.com")
    if sticky.same_site not in ("", "Strict", "Lax", "None"):
        yield error((*path, "sameSite"), sticky.same_site, "is not known; write Strict, Lax or None")
    # A client that drops the cookie draws a side for each request.
    if not sticky.secure and (
        sticky.same_site == "None" or name.lower().startswith(("__secure-", "__host-"))
    ):
        yield error((*path, "secure"), False, "makes browsers drop a cookie of this name or sameSite; set it")
    if sticky.domain and name.lower().startswith("__host-"):
        yield error((*path, "domain"), sticky.domain, "makes browsers drop a __Host- cookie; remove it")


def check_router(spec: RolloutSpec, abilities: Abilities) -> Iterator[Finding]:
    if spec.plan.sticky is None:
        return
    path = (*plan_path(spec), "sticky")
    if abilities.not_sticky:
        yield error(path, None, f"cannot be expressed by {abilities.name}{abilities.not_sticky}")
    elif not abilities.matches and len({step.weight for step in spec.steps if step.has_two_sides}) > 1:
        message = (
            f"holds for one step at a time with {abilities.name}, which cannot match on a cookie, so a "
            "client may go back from the new pods to the old; name the Service in the IngressRoute instead"
        )
        yield warning(path, None, message)
