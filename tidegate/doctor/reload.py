"""Whether reload annotations do what they say. Whoever applied them may have missed the warning."""

import contextlib
from collections.abc import AsyncIterator

from cluster.api import Api
from cluster.errors import Forbidden, NotFound
from cluster.resources import NAMESPACES
from controller.reload.jobs import waiting_jobs
from controller.reload.workloads import SOURCE_RESOURCES, resource_of
from rules.config.intent import is_managed_elsewhere, read_intent
from rules.config.kinds import KINDS
from rules.config.options import Options
from rules.config.revision import named_sources, use_of
from rules.config.scope import is_covered
from rules.config.sharing import located
from rules.config.sources import Source, read_source
from rules.config.workload import Workload, read_workload
from rules.kube.objects import name_of, namespace_of
from rules.text import counted
from tidegate.doctor.result import Result
from tidegate.installation import Installation
from tidegate.reports.snapshot import Exposures, cure_of_exposure
from tidegate.reports.workload import cure_for, published_options

_MOST_SHOWN = 20


async def reload(api: Api, found: Installation) -> AsyncIterator[Result]:
    if not found.reload_hook:
        return
    options, _ = await published_options(api, found.namespace)
    with contextlib.suppress(Forbidden):
        for secret, intent in (await waiting_jobs(api, found.namespace)).items():
            if intent.refusal:
                yield Result("failed", intent.waiting, cure_for(found.namespace, secret))
    read: dict[tuple[str, str, str], Source | None] = {}
    faults, exposures = [], Exposures(api)
    async for workload, mistakes in _workloads(api, options):
        subject = f"{workload.kind.name} {workload.namespace}/{workload.name}"
        faults += [Result("warning", f"{subject}: {each}", "Correct the annotation.") for each in mistakes]
        if exposed := await exposures.of(workload):
            faults.append(Result("warning", f"{subject}: {exposed}", cure_of_exposure(workload)))
        # A source that the pods refer to shows its absence by itself.
        for source in sorted(named_sources(workload) - workload.references.keys()):
            kind, namespace, name = where = located(source, workload.namespace)
            try:
                if where not in read:
                    obj = await api.find(SOURCE_RESOURCES[kind], namespace, name)
                    read[where] = read_source(obj, options) if obj else None
            except Forbidden:
                message = f"{subject}: {source} is not checked: you may not read it"
                faults.append(Result("warning", message, "Run this with the right to read it."))
                continue
            if isinstance(why := use_of(workload, source, read[where], was_followed=False), str):
                cure = "Change the source, or take it off the workload's list."
                faults.append(Result("warning", f"{subject}: {source} is not followed: {why}", cure))
    for result in faults[:_MOST_SHOWN] or [
        Result("ok", "no workload has a mistake in its reload annotations")
    ]:
        yield result
    if rest := faults[_MOST_SHOWN:]:
        yield Result("warning", f"and {counted(len(rest), 'more mistake')}", "Run this again afterwards.")


async def _workloads(api: Api, options: Options) -> AsyncIterator[tuple[Workload, list[str]]]:
    namespaces = await api.list(NAMESPACES) if options.namespace_selector else []
    left_out = {name_of(each) for each in namespaces if not is_covered(each, options)}
    for kind in KINDS:
        with contextlib.suppress(NotFound):
            async for page in api.pages(resource_of(kind)):
                for obj in page["items"]:
                    if (
                        options.covers(namespace_of(obj))
                        and namespace_of(obj) not in left_out
                        and not is_managed_elsewhere(obj, kind)
                    ):
                        intent, problems = read_intent(obj, kind, options)
                        yield read_workload(obj, kind, namespace_of(obj), intent), list(map(str, problems))
