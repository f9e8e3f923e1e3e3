"""What every provider offers, and how it declares what it can express."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Final, Literal, NamedTuple

import msgspec

from rules.api.spec import ObjectRef, Step, TrafficRouting, ValueMatch, canary_name
from rules.findings import Path
from rules.kube.objects import Json, annotations_of
from rules.routing.state import STATE_ANNOTATION, owners_in, state_of, with_stored_state
from rules.routing.target import RouteTarget, owner_named_by

# A subset is the same at every step that routes traffic.
ANY_SPLIT: Final = Step(traffic="0%")
OR_STICKY_ROUTE: Final = "or route by an HTTPRoute, a VirtualService or an IngressRoute"


class RouteError(Exception):
    """A route cannot carry a step. The message is for the route's owner."""

    def __init__(self, message: str, reason: str = "RouteUnfit", *, withdraw: bool = False) -> None:
        super().__init__(message)
        # Of the Rollout's Blocked condition.
        self.reason = reason
        # Whether the split that the route has now must go too, because it may be unsafe.
        self.withdraw = withdraw


class RelatedKind(NamedTuple):
    """A kind of object that bears on a route without being named in the Rollout. It is only listed."""

    api_version: str
    kind: str
    # False if it is listed in the whole cluster.
    namespaced: bool = True
    # A label selector.
    labels: str = ""
    # For a kind of route: only those that name the stable Service matter.
    naming_stable: bool = False

    def has(self, obj: Json) -> bool:
        """In whatever version. Several projects use one name for different kinds."""
        group = str(obj.get("apiVersion")).rpartition("/")[0]
        return (group, obj["kind"]) == (self.api_version.rpartition("/")[0], self.kind)


@dataclass(frozen=True)
class Abilities:
    """What a provider can express beyond a weight."""

    name: str
    matches: tuple[Literal["path", "method", "headers", "queryParams"], ...] = (
        "path",
        "headers",
        "queryParams",
    )
    one_condition_only: bool = False
    # A header match of this name stands for a cookie, and takes no regular expression.
    cookie_header: str | None = None
    modifiers: tuple[Literal["set", "add", "remove"], ...] = ("set", "add", "remove")
    subsets: bool = False
    mirrors: bool = False
    # Why it cannot keep a client on one side, and the cure, as they follow its name. Empty if it can.
    not_sticky: str = f"; remove it, {OR_STICKY_ROUTE}"
    # Whether a proxy of the kind sends new requests to a terminating pod.
    uses_stopping_pods: bool = False
    # A shorter gracePeriodSeconds gets a warning.
    advised_grace_seconds: int = 0
    # For a header match that the proxy would silently ignore: its field at fault, and the message.
    drops: Callable[[ValueMatch], tuple[str, str] | None] | None = None


class Provider(ABC):
    """Pure functions on one of the user's routes. None changes its arguments."""

    kind: ClassVar[str]
    # The version that is watched and guarded: the one that most installations serve.
    api_version: ClassVar[str]
    # Further versions in which a Rollout may name the route.
    other_versions: ClassVar[tuple[str, ...]] = ()
    related: ClassVar[tuple[RelatedKind, ...]] = ()
    # Listed only for a route of which `has_rarely_related` says so.
    rarely_related: ClassVar[tuple[RelatedKind, ...]] = ()
    abilities: Abilities
    in_place: ClassVar[bool] = True
    # True for an object that routes nothing, and only defines a subset for other routes to name.
    defines_subset: ClassVar[bool] = False
    # The parts of the route's spec that the provider reads.
    shape: ClassVar[Any]

    def __init__(self, ref: ObjectRef, target: RouteTarget) -> None:
        self.ref = ref
        self.target = target

    def __str__(self) -> str:
        return f"{self.ref.kind} {self.ref.name}"

    @classmethod
    def ref_to(cls, name: str) -> ObjectRef:
        return ObjectRef(cls.api_version, cls.kind, name)

    @classmethod
    def serves(cls, ref: ObjectRef) -> bool:
        return (ref.group, ref.kind) == (cls.ref_to("").group, cls.kind)

    @classmethod
    def named_in(cls, routing: TrafficRouting) -> Iterator[tuple[Path, ObjectRef]]:
        """The routes of this kind, each with the field that names it: by default, in `customNetworkRefs`."""
        for index, ref in enumerate(routing.custom_network_refs or []):
            if cls.serves(ref):
                yield ("customNetworkRefs", index, "name"), ref

    @classmethod
    def add_to(cls, routing: TrafficRouting, name: str) -> None:
        """The reverse of `named_in`, by which a lost Rollout is made again."""
        routing.custom_network_refs = [*(routing.custom_network_refs or []), cls.ref_to(name)]

    @classmethod
    def providers(cls, routing: TrafficRouting, target: RouteTarget) -> Sequence["Provider"]:
        return [cls(ref, target) for _, ref in cls.named_in(routing)]

    @abstractmethod
    def render(self, base: Json, step: Step) -> Json:
        """The route at `step`, whatever step `base` shows. Raises RouteError."""

    @abstractmethod
    def strip(self, live: Json) -> Json:
        """The route without Tidegate's change, and with every edit that its owner has made since."""

    @abstractmethod
    def names_stable(self, route: Json) -> bool:
        """Whether the route has anything to do with the stable Service."""

    def check(self, live: Json) -> None:
        """Raises RouteError unless a release can start on this route."""
        self.require_stable(live)
        owners = owners_in(live)
        may_be_ours = self.target.name in owners if owners else STATE_ANNOTATION in annotations_of(live)
        if not may_be_ours and self.strip(live) != live:
            raise RouteError(
                f"{self} already has a canary of Service {self.target.stable}, which Tidegate would take "
                "for its own; remove it from the route"
            )

    def check_related(self, live: Json, related: Sequence[Json]) -> None:  # noqa: B027 - most kinds have no such check
        """Raises RouteError if the objects of the `related` kinds keep a split from working."""

    def check_step(self, live: Json, step: Step, related: Sequence[Json]) -> None:  # noqa: B027 - likewise
        """Raises RouteError if they would keep this step from working, though it can be written."""

    def has_rarely_related(self, live: Json) -> bool:
        return False

    def further_kinds(self, live: Json | None) -> tuple[RelatedKind, ...]:
        return self.rarely_related if live and self.has_rarely_related(live) else ()

    def registers_slowly(self, live: Json) -> bool:
        """Whether the proxy would send requests to a new backend before it has found its pods."""
        return False

    def warnings(self, live: Json, related: Sequence[Json]) -> Iterator[str]:
        """How a split may differ from what its steps say, though it can be written."""
        return iter(())

    def reapply(self, stored: Json, incoming: Json, step: Step) -> Json:
        """What to store when the route's owner writes `incoming` over `stored` during `step`."""
        incoming = with_stored_state(stored, incoming)
        try:
            return self.render(incoming, step)
        except RouteError:
            # The owner's edit wins. The controller reports that the step no longer fits.
            return self.strip(incoming)

    def other_owner_in(self, route: Json) -> str | None:
        """The mark of another owner, whose split leaves no room for this one's."""
        state = state_of(route)
        return state.rollout if state and state.rollout != self.target.name else None

    def require_stable(self, route: Json) -> None:
        if other := self.other_owner_in(route):
            raise RouteError(
                f"{self} carries a split of {owner_named_by(other)}; let that release end or, "
                f"if there is none, remove the annotation {STATE_ANNOTATION}"
            )
        try:
            msgspec.convert(route.get("spec", {}), self.shape)
        except msgspec.ValidationError as error:
            raise RouteError(f"{self} is malformed: {str(error).replace('`$', '`spec')}") from None
        if not self.names_stable(route):
            raise RouteError(
                f"{self} never names Service {self.target.stable}; "
                f"add the Service to it, or name another in the {self.target.owner_kind}"
            )


class CopiedRoute(Provider):
    """A route that is never written. `render` gives a second object of its kind, named `<route>-canary`."""

    in_place = False

    @abstractmethod
    def updated(self, canary: Json, rendered: Json) -> Json:
        """The live copy, made to follow `rendered`; equal to `canary` if it already does."""

    @property
    def copy_names(self) -> tuple[str, str]:
        """The usual name, and the one for when the release of another of the route's Services has that."""
        return canary_name(self.ref.name), canary_name(f"{self.ref.name}-{self.target.stable}")

    def copy_name(self, found: Mapping[str, Json | None]) -> str:
        """`found` is whatever bears each of `copy_names`."""
        usual, spare = self.copy_names
        if self.owns(found[spare] or {}):
            return spare
        return spare if self.other_owner_in(found[usual] or {}) else usual

    def owns(self, canary: Json) -> bool:
        """Whether an object that bears the copy's name was made for this target."""
        state = state_of(canary)
        # A route that is edited in place has splits, and may happen to bear that name.
        return state is not None and state.rollout == self.target.name and not state.splits

    def strip(self, live: Json) -> Json:
        return deepcopy(live)

    def reapply(self, stored: Json, incoming: Json, step: Step) -> Json:
        return incoming
