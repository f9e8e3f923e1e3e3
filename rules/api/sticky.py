"""The cookie that keeps each client on one side of a split."""

from typing import Annotated

from msgspec import field, structs

from rules.api.part import Part, about
from rules.api.spec import Step, Sticky


class Cookie(Part):
    settings: Annotated[Sticky, about("The spec's, with the name filled in.")] = field(default_factory=Sticky)
    series: Annotated[str, about("Part of each value. A cookie of another series does not count.")] = ""
    weights: Annotated[
        list[int], about("The rising weights that the series has had, the present one last.")
    ] = field(default_factory=list)


class StickyStep(Step):
    """A step as the routes carry it out."""

    cookie: Cookie | None = None


def with_cookie(step: Step, cookie: Cookie | None) -> Step:
    """At 0% and at 100% there is one side only."""
    if cookie is None or cookie.weights[-1:] != [step.weight] or not step.has_two_sides:
        return step
    return StickyStep(**structs.asdict(step), cookie=cookie)


def cookie_of(step: Step) -> Cookie | None:
    return step.cookie if isinstance(step, StickyStep) else None


def without_cookie(step: Step) -> Step:
    return Step(**{name: getattr(step, name) for name in Step.__struct_fields__})
