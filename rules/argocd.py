"""When a sync of Argo CD has been overtaken by a newer commit.

A sync with waves or hooks waits until its workloads are healthy, and no other starts meanwhile. So a revert
would wait for the very release that it is to take back, or for all retries of one that has failed.
"""

from typing import Final

from rules.kube.objects import Json, clone, count, dig, mapping_at, mappings_at, with_value

FIELD_MANAGER: Final = "argocd-controller"
NOTE: Final = "Terminated by Tidegate"
_STATE: Final = ("status", "operationState")
_THIS_CLUSTER: Final = {("server", "https://kubernetes.default.svc"), ("name", "in-cluster")}


def is_its_account(user: str) -> bool:
    """Its manifests, its chart and `argocd cluster add` all put the word in the account's name."""
    return user.startswith("system:serviceaccount:") and "argocd" in user.rpartition(":")[2]


def outdated_waits(application: Json) -> list[Json]:
    """The objects that a sync waits for or has failed on, if a newer one would change what it has applied."""
    state, policy = mapping_at(application, *_STATE), dig(application, "spec", "syncPolicy", "automated")
    destination = mapping_at(application, "spec", "destination")
    is_automatic = dig(state, "operation", "initiatedBy", "automated") and isinstance(policy, dict)
    if not is_automatic or dig(policy, "enabled") is False or state.get("phase") != "Running":
        return []
    if not (any(destination.get(key) == value for key, value in _THIS_CLUSTER) and _is_behind(application)):
        return []
    tasks = mappings_at(state, "syncResult", "resources")
    # Argo CD would delete a running hook, which may be a migration.
    if any(each.get("hookType") and each.get("hookPhase") == "Running" for each in tasks):
        return []
    waits = [each for each in tasks if each.get("hookPhase") in ("Running", "Failed")]
    resources, awaited = mappings_at(application, "status", "resources"), list(map(_identity, waits))
    reached = [count(each, "syncWave") for each in resources if _identity(each) in awaited]
    # A later wave is out of sync only because its turn has not come.
    changed = [
        count(each, "syncWave")
        for each in resources
        if each.get("status") == "OutOfSync" and (dig(policy, "prune") or not each.get("requiresPruning"))
    ]
    return waits if reached and changed and min(changed) <= max(reached) else []


def _is_behind(application: Json) -> bool:
    """Whether Argo CD has since compared the cluster with something else than the sync applies."""
    state, compared = mapping_at(application, *_STATE), mapping_at(application, "status", "sync")
    if str(dig(application, "status", "reconciledAt") or "") < str(state.get("startedAt") or ""):
        return False
    revision, source = ("revisions", "sources") if compared.get("revisions") else ("revision", "source")
    applied = mapping_at(state, "syncResult")
    newest = compared.get(revision), dig(compared, "comparedTo", source)
    return compared.get("status") == "OutOfSync" and newest != (applied.get(revision), applied.get(source))


def _identity(resource: Json) -> list[object]:
    return [resource.get(field) or "" for field in ("group", "kind", "namespace", "name")]


def terminating(application: Json) -> Json:
    """As `argocd app terminate-op` asks for it, with a note that Argo CD shows."""
    result = with_value(application, (*_STATE, "phase"), "Terminating")
    if _is_noted(application):
        return result
    path = (*_STATE, "operation", "info")
    note = {"name": NOTE, "value": "a newer revision changes what this sync waits for"}
    return with_value(result, path, [*mappings_at(application, *path), note])


def seen_through(stored: Json, incoming: Json) -> Json | None:
    """A later write to a sync that Tidegate has terminated. None for any other.

    The failure is not kept: with `manifest-generate-paths`, Argo CD would take it for the newer commit's.
    """
    before, state = mapping_at(stored, *_STATE), mapping_at(incoming, *_STATE)
    if not _is_noted(stored) or state.get("startedAt") != before.get("startedAt"):
        return None
    if state.get("phase") in ("Running", "Terminating"):
        # Argo CD writes the whole state, and may have read it before the termination.
        return terminating(incoming)
    if state.get("phase") != "Failed":
        return None
    result = clone(incoming)
    del result["status"]["operationState"]
    return result


def _is_noted(application: Json) -> bool:
    return any(each.get("name") == NOTE for each in mappings_at(application, *_STATE, "operation", "info"))
