"""What Traefik's own pods say of its settings."""

from collections.abc import Iterator, Sequence
from typing import Final

from rules.kube.containers import main_containers_in
from rules.kube.objects import Json, dig, labels_of, mappings_at, name_of, namespace_of
from rules.routing.base import RelatedKind

_NAME: Final = "app.kubernetes.io/name"
TRAEFIK_WORKLOADS: Final = tuple(
    RelatedKind("apps/v1", kind, namespaced=False, labels=f"{_NAME}=traefik")
    for kind in ("Deployment", "DaemonSet")
)
EMPTY_SERVICES_CURE: Final = "set providers.kubernetesCRD.allowEmptyServices to true"
_PROVIDER: Final = "providers.kubernetescrd"


def allows_empty_services(objects: Sequence[Json]) -> Iterator[tuple[str, bool]]:
    """For each Traefik that serves IngressRoutes, and is configured by flags or variables."""
    for obj in objects:
        if labels_of(obj).get(_NAME) != "traefik" or dig(obj, "spec", "replicas") == 0:
            continue
        for settings in map(_settings, main_containers_in(obj)):
            serves = any(key.startswith(_PROVIDER) for key in settings) and settings.get(_PROVIDER) != "false"
            value = settings.get(f"{_PROVIDER}.allowemptyservices", "false")
            if serves and "configfile" not in settings and not value.startswith("$("):
                yield f"{obj['kind']} {namespace_of(obj)}/{name_of(obj)}", value in ("true", "t", "1")


def drops_routes(traefik: str) -> str:
    return f"Traefik ({traefik}) drops a whole route if the last canary pod fails"


def _settings(container: Json) -> dict[str, str]:
    """Traefik reads its flags or else its variables, never both."""
    words = [
        word
        for part in ("command", "args")
        if isinstance(container.get(part), list)
        for word in container[part]
    ]
    flags = (str(word).lower()[2:].partition("=") for word in words if str(word).startswith("--"))
    variables = {
        name.removeprefix("traefik_").replace("_", "."): str(each.get("value", "$(")).lower()
        for each in mappings_at(container, "env")
        if (name := str(each.get("name")).lower()).startswith("traefik_")
    }
    return {key: value or "true" for key, _, value in flags} or variables
