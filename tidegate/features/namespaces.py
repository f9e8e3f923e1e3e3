"""What features share of namespaces that are being deleted. It has no switch of its own."""

from functools import partial

from cluster.resources import NAMESPACES
from rules.kube.objects import is_deleted
from tidegate.features.feature import Runtime


def expect_deletions(runtime: Runtime) -> None:
    """For a controller that may watch namespaces: what goes missing with one is no cause for a warning."""
    runtime.shared("deleted-namespaces", partial(_start, runtime))


def _start(runtime: Runtime) -> None:
    deleted = runtime.watch(runtime.cache.informer(NAMESPACES, lambda obj: is_deleted(obj) or None))
    runtime.recorder.is_going = lambda namespace: bool(deleted.get(("", namespace)))
