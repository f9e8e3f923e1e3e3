"""Loaded into a server, it tells on a signal what holds a word, and which tasks run."""

import asyncio
import functools
import gc
import json
import signal
import sys
import types
from collections import Counter, deque
from pathlib import Path

import msgspec

_OWN = {"tidegate", "webhook", "controller", "certs", "scripting", "cluster", "rules", "prometheus_client"}
_CONTAINERS = dict, list, tuple, set, frozenset, deque, functools.partial, types.MethodType, types.CellType


def _is_own(module):
    return isinstance(module, str) and module.partition(".")[0] in _OWN


def parts_of(obj):
    """Each with the name of the attribute, if it is one. A bounded `lru_cache` is not entered."""
    if isinstance(obj, types.FunctionType):
        return [("", cell) for cell in obj.__closure__ or ()]
    if isinstance(obj, dict):
        return [("", part) for pair in obj.items() for part in pair]
    if isinstance(obj, msgspec.Struct):
        return [("", part) for part in msgspec.structs.astuple(obj)]
    if isinstance(obj, _CONTAINERS):
        return [("", part) for part in gc.get_referents(obj)]
    if isinstance(obj, functools._lru_cache_wrapper):
        return [("", part) for part in gc.get_referents(obj) if obj.cache_info().maxsize is None]
    if isinstance(obj, types.ModuleType):
        return [(f"{obj.__name__}.{name}", part) for name, part in vars(obj).items() if _is_own(obj.__name__)]
    if not _is_own(type(obj).__module__):
        return []
    owner = type(obj).__name__ + (f"({obj.resource.plural})" if hasattr(obj, "synced") else "")
    if hasattr(obj, "__dict__"):
        return [(f"{owner}.{name}", part) for name, part in vars(obj).items()]
    return [("", part) for part in gc.get_referents(obj)]


def held():
    """All that Tidegate's modules and objects keep, each with the attribute that leads to it."""
    gc.unfreeze()
    gc.collect()
    roots = [obj for obj in gc.get_objects() if _is_own(type(obj).__module__) and hasattr(obj, "__dict__")]
    waiting, seen = deque(("", obj) for obj in (*sys.modules.values(), *roots)), set()
    while waiting:
        holder, obj = waiting.popleft()
        if id(obj) not in seen:
            seen.add(id(obj))
            yield holder, obj
            waiting += ((name or holder, part) for name, part in parts_of(obj))


def answer_signals(word, path):
    def answer(*_):
        holders = {holder for holder, obj in held() if isinstance(obj, str) and word in obj}
        coroutines = (task.get_coro() for task in asyncio.all_tasks())
        frames = filter(None, (getattr(each, "cr_frame", None) for each in coroutines))
        tasks = Counter(each.f_code.co_qualname for each in frames if _is_own(each.f_globals["__name__"]))
        Path(f"{path}.part").write_text(json.dumps({"holders": sorted(holders), "tasks": tasks}))
        Path(f"{path}.part").rename(path)

    signal.signal(signal.SIGUSR1, answer)
