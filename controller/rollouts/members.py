"""Finds the Rollouts that a change is bound to, by an index, and wakes them when it has moved on."""

from collections.abc import Callable, Hashable, Iterable

from cluster.cache import Cache
from cluster.informer import Informer, Key
from cluster.resources import ROLLOUTS
from rules.api.status import status_of
from rules.marks import is_held
from rules.release.model.members import Member, Stage, new_content, reached
from rules.release.model.observed import Observed
from rules.release.model.records import stable_record
from rules.release.status.members import member_of


def _terms(key: Key, member: Member) -> Iterable[Hashable]:
    terms = [("group", member.group), ("culprit", member.change.culprit)]
    terms += [("after", name) for name in member.after] + [("source", name) for name in member.change.sources]
    return [(key[0], *term) for term in terms if term[1]]


class Members:
    def __init__(self, cache: Cache, wake: Callable[[Key], None]) -> None:
        self.informer: Informer[Member] = cache.informer(
            ROLLOUTS, lambda rollout: member_of(rollout, status_of(rollout)), optional=True
        )
        self.informer.index("term", _terms)
        self.informer.subscribe(self._on_change)
        self._wake = wake

    def around(self, seen: Observed) -> list[Member]:
        namespace, status = seen.namespace, status_of(seen.rollout)
        own, workload = member_of(seen.rollout, status), seen.workload or {}
        if not (status.group or status.release or seen.pending_config or is_held(workload)):
            return []
        sources = {*own.change.sources, *new_content(workload, stable_record(workload, seen.records))}
        groups = set[str]()

        def awaited(name: str) -> list[str]:
            member = own if name == own.name else self.informer.get((namespace, name))
            if member is None:
                return []
            mates = [] if member.group in groups else self._named(namespace, "group", member.group)
            groups.add(member.group)
            return [*member.after, *mates]

        names = {*reached(own.name, awaited), *self._named(namespace, "after", own.name), own.change.culprit}
        names.update(own.change.partners)
        names.update(name for source in sources for name in self._named(namespace, "source", source))
        found = (self.informer.get((namespace, name)) for name in sorted(names - {own.name}))
        return list(filter(None, found))

    def _named(self, namespace: str, *term: str) -> list[str]:
        return [name for _, name in self.informer.keys_by("term", (namespace, *term))]

    def _on_change(self, key: Key, *states: Member | None) -> None:
        namespace, name = key
        terms, known = [("after", name), ("culprit", name)], list(filter(None, states))
        # Hundreds may share a source, and only a failure is urgent to them.
        terms += [
            ("source", each) for one in known if one.stage is Stage.FAILED for each in one.change.sources
        ]
        if any(each.stage is not Stage.IDLE for each in known):
            terms += [("group", each.group) for each in known]
        names = {other for term in terms for other in self._named(namespace, *term)}
        for other in names.union(*(each.after for each in known)) - {name}:
            if self.informer.get((namespace, other)):
                self._wake((namespace, other))
