"""Clients that keep cookies, behind each proxy as its reference has it. Shares are exact, not sampled."""

from collections import Counter
from fractions import Fraction

from tests.rollouts.proxies import gateway_rule, istio_rule
from tests.rollouts.routers import traefik_fits

# A jar is a sorted tuple of names and values. The app has cookies of its own on either side of Tidegate's.
NEW = (("a", "1"), ("z", "2"))


def answers(route, jar, headers=None, **request):
    """For each backend that may get the request: its Service, its weight, and the cookies that it sets."""
    request["headers"] = (headers or {}) | {"cookie": "; ".join(map("=".join, jar))}
    spec = route["spec"]
    if route["kind"] == "HTTPRoute":
        for each in gateway_rule(route, **request).get("backendRefs", []):
            modifiers = [item.get("responseHeaderModifier", {}) for item in each.get("filters", [])]
            added = {header["name"]: header["value"] for one in modifiers for header in one.get("add", [])}
            yield each["name"], each.get("weight", 1), _set_by(added)
    elif route["kind"] == "VirtualService":
        backends = istio_rule(route, **request).get("route", [])
        for each in backends:
            added = each.get("headers", {}).get("response", {}).get("add", {})
            yield each["destination"]["host"], each.get("weight", 0) + (len(backends) == 1), _set_by(added)
    elif route["kind"] == "IngressRoute":
        fitting = [each for each in spec["routes"] if traefik_fits(each["match"], **request)]
        ranks = [each.get("priority") or len(each["match"]) for each in fitting]
        assert ranks.count(max(ranks, default=0)) <= 1, "Traefik leaves ties undefined"
        backends = fitting[ranks.index(max(ranks))]["services"] if fitting else []
        for each in backends:
            name = each.get("sticky", {}).get("cookie", {}).get("name")
            assert name not in dict(jar), "the client is tied to one pod, even while that stops"
            yield each["name"], each.get("weight", 1) + (len(backends) == 1), {name: "pod"} if name else {}
    else:
        name = spec["weighted"].get("sticky", {}).get("cookie", {}).get("name")
        backends = [each for each in spec["weighted"]["services"] if each.get("weight", 1)]
        for each in [each for each in backends if each["name"] == dict(jar).get(name)] or backends:
            yield each["name"], each.get("weight", 1), {name: each["name"]} if name else {}


def _set_by(headers):
    if "Set-Cookie" not in headers:
        return {}
    pair, *attributes = headers["Set-Cookie"].split("; ")
    assert "Path=/" in attributes and headers["Cache-Control"] == "private"
    return dict([pair.split("=")])


class Browsers:
    """A population, as the percentage that has each jar and last met each Service."""

    def __init__(self, jar=NEW):
        self.parts = {(jar, None): Fraction(100)}

    def visit(self, route, **request):
        """Each makes one request. Gives the percentages that went from one Service to another."""
        parts, moves = Counter(), Counter()
        for (jar, last), part in self.parts.items():
            found = [each for each in answers(route, jar, **request) if each[1]] or [(None, 1, {})]
            for service, weight, cookies in found:
                share = part * weight / sum(each[1] for each in found)
                parts[tuple(sorted((dict(jar) | cookies).items())), service] += share
                if last and last != service:
                    moves[last, service] += share
        self.parts = parts
        return moves

    def on(self, service):
        return sum(part for (_, last), part in self.parts.items() if last == service)

    def jars_on(self, service):
        return {jar for jar, last in self.parts if last == service}
