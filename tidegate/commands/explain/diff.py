"""`tidegate explain --diff`: which keys of the copied config differ between two revisions."""

from dataclasses import dataclass

from cluster.api import Api
from cluster.errors import Forbidden
from cluster.resources import CONTROLLER_REVISIONS, JOBS, REPLICA_SETS
from controller.reload.workloads import SOURCE_RESOURCES
from rules.config.kinds import CRON_JOB, DAEMON_SET, DEPLOYMENT, STATEFUL_SET, Kind
from rules.config.references import references
from rules.config.snapshots.marker import Copy
from rules.config.snapshots.revisions import (
    SourceDiff,
    changed_lines,
    copies_of,
    diff_of,
    last_with_other_config,
    marked,
    numbered_templates,
    values_in_use,
)
from rules.kube.objects import Json, mapping_at, name_of, namespace_of
from tidegate.commands.options import Format, print_as
from tidegate.errors import Failure
from tidegate.reports.workload import published_options, read_as_workload
from tidegate.terminal import say

TEMPLATE, LIVE = "template", "live"
_KEPT = {
    DEPLOYMENT: REPLICA_SETS,
    STATEFUL_SET: CONTROLLER_REVISIONS,
    DAEMON_SET: CONTROLLER_REVISIONS,
    CRON_JOB: JOBS,
}


@dataclass(frozen=True)
class _Side:
    """With no template, the sources as they are now."""

    name: str
    template: Json | None

    def __str__(self) -> str:
        return {TEMPLATE: "the pod template", LIVE: "the live sources"}.get(
            self.name, f"revision {self.name}"
        )

    @property
    def copies(self) -> dict[str, Copy]:
        return copies_of(self.template or {})


async def explain_diff(
    api: Api, kind: Kind, obj: Json, start: str, end: str, own_namespace: str, output: Format
) -> None:
    options, _ = await published_options(api, own_namespace)
    workload = read_as_workload(obj, kind, options)
    namespace, template = namespace_of(obj), marked(kind.template_of(obj), workload)
    subject = f"{kind.name} {namespace}/{name_of(obj)}"
    kept = await api.list(_KEPT[kind], namespace) if kind in _KEPT else []
    templates = {number: marked(each, workload) for number, each in numbered_templates(obj, kept).items()}
    sides = {str(number): each for number, each in templates.items()} | {TEMPLATE: template, LIVE: None}
    for flag, name in ("--from", start), ("--to", end):
        if name and name not in sides:
            raise Failure(f"{flag}: {subject} has no revision {name!r}; give one of {', '.join(sides)}", 2)
    if not start:
        earlier = last_with_other_config(templates, sides[end or TEMPLATE] or {})
        start, end = (str(earlier), end) if earlier and end != LIVE else (TEMPLATE, end or LIVE)
    before, after = (_Side(name, sides[name]) for name in (start, end or TEMPLATE))
    if not (copied := before.copies | after.copies):
        raise Failure(
            f"{subject} has no copies of its config in {before} or {after}; "
            'set tidegate.dev/snapshot: "true", and the next rollout makes them'
        )
    diffs = [await _diff(api, namespace, copied[source], before, after) for source in sorted(copied)]
    if output is not Format.text:
        print_as(
            output,
            {
                "kind": kind.name,
                "namespace": namespace,
                "name": name_of(obj),
                "from": before.name,
                "to": after.name,
                "sources": diffs,
            },
        )
    else:
        say(f"{subject}, from {before} to {after}", "bold")
        _print(diffs)


async def _diff(api: Api, namespace: str, either: Copy, before: _Side, after: _Side) -> SourceDiff:
    source, resource = either.source, SOURCE_RESOURCES[either.kind]
    values = []
    for side in before, after:
        copy = side.copies.get(source)
        if side.template is not None and copy is None:
            if source in references(mapping_at(side.template, "spec")):
                return SourceDiff(source, note=f"{side} has no copy of it")
            values.append(values_in_use(None, either.held))
            continue
        try:
            found = await api.find(resource, namespace, copy.name if copy else either.source_name)
        except Forbidden:
            return SourceDiff(source, note="you may not read it")
        if copy and found is None:
            return SourceDiff(source, note=f"the copy of {side} is gone")
        values.append(values_in_use(found, (copy or either).held))
    return diff_of(source, *values)


def _print(diffs: list[SourceDiff]) -> None:
    for diff in diffs:
        remark = f"not compared: {diff.note}" if diff.note else "" if diff.keys else "no difference"
        say(f"{diff.source}: {remark}" if remark else diff.source)
        for change in diff.keys:
            say(f"  {change.key}: {change.change}")
            for line in changed_lines(change):
                say(f"    {line}", {"+": "green", "-": "red"}.get(line[:1], ""))
