"""Which side each cookie leads to.

A client draws its side once. When the weight rises, only those on the stable side draw again, and at odds
that bring the whole to the new weight: at the full weight, each step would add to the last.
"""

import re
from collections.abc import Iterator
from typing import Final, Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from rules.api.spec import Match, Step, Sticky, ValueMatch
from rules.api.sticky import Cookie, with_cookie
from rules.marks import digest
from rules.routing.base import RouteError
from rules.routing.target import RouteTarget

Side: TypeAlias = Literal["stable", "canary"]
# A shared cache would hand one client's cookie, and one side's pages, to all.
_UNSHARED: Final = ("Cache-Control", "private")
_SET_COOKIE: Final = "Set-Cookie"
# Copies of a rule: for the canary's clients, for stable's, and for those that stable had at earlier weights.
FEWEST_COPIES, MOST_COPIES = 3, 12


class Holders(Step):
    """The clients that hold certain cookies, as the step that a copy of a rule carries out for them."""

    cookie: Cookie = msgspec.field(default_factory=Cookie)
    # The weights at which they got them.
    given_at: list[int] = msgspec.field(default_factory=list)
    # The canary's percentage of them.
    share: int = 0


def next_cookie(
    last: Cookie | None, sticky: Sticky | None, weight: int | None, target: RouteTarget, seed: object
) -> Cookie | None:
    """For routes at `weight`. One that falls begins a new series, since the canary must lose clients."""
    if not (sticky and weight):
        return None
    # Apps that share a host share its cookies.
    name = sticky.cookie_name or f"tidegate-{digest([target.namespace, target.stable])[:6]}"
    settings = replace(sticky, cookie_name=name)
    if last and last.settings == settings and last.weights and last.weights[-1] <= weight:
        return replace(last, weights=sorted({*last.weights, weight}))
    series = _prefix(target) + digest([seed, weight, last])[:6]
    return Cookie(settings=settings, series=series, weights=[weight])


def carried_steps(steps: list[Step], sticky: Sticky | None, target: RouteTarget) -> Iterator[Step]:
    """As a release that takes them in order would have them, for trying them on a route."""
    cookie = None
    for step in steps:
        cookie = next_cookie(cookie, sticky, step.weight, target, "")
        yield with_cookie(step, cookie)


def holders(cookie: Cookie, step: Step, most: int) -> Iterator[Holders]:
    """At `most` so many, and no value in two of them. Any other client draws at the step's weight.

    A client may sleep through several steps. If there is no room for each, the earliest get too low odds.
    """
    weights, apart = cookie.weights, max(1, len(cookie.weights) - most + 2)
    groups: list[tuple[Side, list[int]]] = [("canary", weights), ("stable", weights[:apart])]
    groups += [("stable", [each]) for each in weights[apart:]]
    for side, given_at in groups:
        share = 100 if side == "canary" else 100 * (weights[-1] - given_at[-1]) // (100 - given_at[-1])
        pattern = anywhere(f"{cookie.settings.cookie_name}={values(cookie, side, given_at)}(?:;.*)?")
        yield Holders(
            matches=[Match(headers=[ValueMatch(type="RegularExpression", name="cookie", value=pattern)])],
            request_header_modifier=step.request_header_modifier,
            cookie=cookie,
            given_at=given_at,
            share=share,
        )


def anywhere(pattern: str) -> str:
    """For the whole Cookie header, which has the app's cookies too."""
    return f"^(?:.*; *)?{pattern}$"


def values(cookie: Cookie, side: Side, weights: list[int]) -> str:
    """An expression for those that a side gave out at any of these weights."""
    return f"{cookie.series}-{side}(?:{'|'.join(map(str, weights))})"


def value(cookie: Cookie, side: str) -> str:
    return f"{cookie.series}-{side}{cookie.weights[-1]}"


def _set_cookie(cookie: Cookie, side: Side) -> str:
    settings = cookie.settings
    parts = [f"{settings.cookie_name}={value(cookie, side)}", "Path=/", f"Max-Age={settings.max_age_seconds}"]
    parts += [f"Domain={settings.domain}"] if settings.domain else []
    parts += [f"SameSite={settings.same_site}"] if settings.same_site else []
    return "; ".join([*parts, *["Secure"] * settings.secure, "HttpOnly"])


def response_headers(cookie: Cookie, side: Side, rule_overwrites: set[str], own: set[str]) -> dict[str, str]:
    """For a backend to add. The sets have the lower-case names of those that its owner modifies."""
    added = dict([(_SET_COOKIE, _set_cookie(cookie, side)), _UNSHARED])
    if _SET_COOKIE.lower() in rule_overwrites:
        raise RouteError(f"a rule sets or removes {_SET_COOKIE}; make it add the header")
    if taken := [name for name in added if name.lower() in own]:
        raise RouteError(f"a backend modifies {taken[0]}; move that to its rule")
    return added


def is_added(name: object, text: object, target: RouteTarget) -> bool:
    """Of a header that a backend with the cookie adds."""
    return (name, text) == _UNSHARED or has_cookie(text, target)


def has_cookie(part: object, target: RouteTarget) -> bool:
    """Whether a part of a route sets or matches a cookie of a release of this Service."""
    text = msgspec.json.encode(part).decode()
    return "tg" in text and re.search(rf"[-=]{_prefix(target)}[0-9a-f]{{6}}-", text) is not None


def _prefix(target: RouteTarget) -> str:
    return f"tg{digest(target.stable)[:4]}"
