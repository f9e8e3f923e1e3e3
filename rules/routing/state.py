"""The annotation in which a provider notes what it could not work out from the route alone."""

from copy import deepcopy
from typing import Final, Literal

import msgspec

from rules.api.spec import Step
from rules.api.sticky import Cookie, with_cookie
from rules.kube.objects import Json, annotations_of, decoded, with_value

STATE_ANNOTATION: Final = "tidegate.dev/route-state"


class Split(msgspec.Struct, omit_defaults=True):
    """A rule whose weights were rewritten."""

    rule: str  # a digest of the rule without its backends
    weights: list[int | None]  # as their owner wrote them
    # The weights were multiplied by the first, split, and divided by the second.
    scale: int
    divisor: int = 1


class RouteState(msgspec.Struct, rename="camel", omit_defaults=True):
    version: Literal[1]
    rollout: str
    splits: list[Split] = []
    added_subsets: bool = False  # a DestinationRule had no `subsets` field
    # Parts of the route that were written anew, as text in which their owner had them.
    originals: dict[str, str] = {}
    # The stable Service. A split that does not name it shares the route with no other.
    service: str = ""
    # The splits of other Services, each made on top of those before it.
    sharers: list["Sharer"] = []

    @property
    def owners(self) -> list[str]:
        return [self.rollout, *(each.state.rollout for each in self.sharers)]


class Sharer(msgspec.Struct, rename="camel", omit_defaults=True):
    """A split, with all that another owner needs to take it out and make it again."""

    state: RouteState
    step: Step = msgspec.field(default_factory=Step)
    subsets: bool = False
    copy_named_rules: str = ""
    cookie: Cookie | None = None

    @property
    def carried(self) -> Step:
        return with_cookie(self.step, self.cookie)


def state_of(route: Json) -> RouteState | None:
    return decoded(annotations_of(route).get(STATE_ANNOTATION), RouteState)


def owners_in(route: Json | None) -> list[str]:
    """Whose splits the route carries, in the order in which they were made."""
    return state.owners if (state := state_of(route or {})) else []


def sharers_of(route: Json) -> list[Sharer]:
    """Every split. Nothing lies under the first, so it is never made again, and its step is not kept."""
    state = state_of(route)
    return [Sharer(msgspec.structs.replace(state, sharers=[])), *state.sharers] if state else []


def with_sharers(route: Json, sharers: list[Sharer]) -> Json:
    result = deepcopy(route)
    if sharers:
        put_state(result, msgspec.structs.replace(sharers[0].state, sharers=sharers[1:]))
    else:
        take_state(result)
    return result


def put_state(route: Json, state: RouteState) -> None:
    encoded = msgspec.json.encode(state).decode()
    route.setdefault("metadata", {})["annotations"] = {**annotations_of(route), STATE_ANNOTATION: encoded}


def take_state(route: Json) -> RouteState | None:
    """Removes the annotation, readable or not."""
    state = state_of(route)
    annotations = annotations_of(route)
    if annotations.pop(STATE_ANNOTATION, None) is not None and not annotations:
        del route["metadata"]["annotations"]
    return state


def with_stored_state(stored: Json, incoming: Json) -> Json:
    """The state says what to undo, so a write that lacks it gets it back."""
    if not (state := annotations_of(stored).get(STATE_ANNOTATION)):
        return incoming
    annotations = {STATE_ANNOTATION: state} | annotations_of(incoming)
    if owners_in(incoming) != owners_in(stored) or len(owners_in(stored)) > 1:
        # An old copy of the route must not bring back a step that has been withdrawn.
        annotations[STATE_ANNOTATION] = state
    return with_value(incoming, ("metadata", "annotations"), annotations)
