"""The annotations that reload reads and writes."""

from functools import cache

PROJECT = "tidegate"
PREFIX = "tidegate.dev/"
RELOAD = "tidegate.dev/reload"
RELOAD_ON = "tidegate.dev/reload-on"
RELOAD_EXCEPT = "tidegate.dev/reload-except"
SETTLE = "tidegate.dev/reload-settle"
WINDOW = "tidegate.dev/reload-window"
RERUN = "tidegate.dev/rerun"
RERUN_HELD = "tidegate.dev/rerun-held"
IGNORE = "tidegate.dev/ignore"
ALLOW_NAMESPACES = "tidegate.dev/allow-namespaces"
NOTIFY = "tidegate.dev/notify"
HASH = "tidegate.dev/reload-hash"
STATE = "tidegate.dev/reload-state"
GUARD = "tidegate.dev/guard"
SNAPSHOT = "tidegate.dev/snapshot"
COPIES = "tidegate.dev/snapshot-copies"
# Labels.
SNAPSHOT_OF = "tidegate.dev/snapshot-of"
KEPT_FOR = "tidegate.dev/kept-for"
ROLLOUT = "tidegate.dev/rollout"
HOLD = "tidegate.dev/hold"
CANARY_OF = "tidegate.dev/canary-of"

RELOADER_DOMAIN = "reloader.stakater.com/"
RELOADER_AUTO = "reloader.stakater.com/auto"
RELOADER_SEARCH = "reloader.stakater.com/search"
RELOADER_MATCH = "reloader.stakater.com/match"
RELOADER_IGNORE = "reloader.stakater.com/ignore"
RELOADER_STRATEGY = "reloader.stakater.com/rollout-strategy"
RELOADER_PAUSE = "deployment.reloader.stakater.com/pause-period"
# These take the kind of source.
RELOADER_TYPED_AUTO = "{}.reloader.stakater.com/auto"
RELOADER_LIST = "{}.reloader.stakater.com/reload"
RELOADER_EXCLUDE = "{}s.exclude.reloader.stakater.com/reload"
RELOADER_CLASS_AUTO = "secretproviderclass.reloader.stakater.com/auto"
RELOADER_CLASS_LIST = "secretproviderclass.reloader.stakater.com/reload"
RELOADER_CLASS_EXCLUDE = "secretproviderclasses.exclude.reloader.stakater.com/reload"

WAVE_DOMAIN = "wave.pusher.com/"
WAVE_OPT_IN = "wave.pusher.com/update-on-config-change"
WAVE_EXTRA = "wave.pusher.com/extra-{}s"

# The controller's writes carry this name, which is how the webhook tells them from a stale manifest.
FIELD_MANAGER = "tidegate-reload"
# The release engine's, by which the webhooks let its writes pass.
RELEASE_MANAGER = "tidegate-release"


@cache
def reloaders_keys(source: str) -> tuple[str, str, str]:
    """For one kind of source: its own `auto`, its list and its exclusions."""
    if source == "secretproviderclass":
        return RELOADER_CLASS_AUTO, RELOADER_CLASS_LIST, RELOADER_CLASS_EXCLUDE
    return RELOADER_TYPED_AUTO.format(source), RELOADER_LIST.format(source), RELOADER_EXCLUDE.format(source)


def is_in_our_domains(key: str) -> bool:
    """Tidegate's, Reloader's or Wave's."""
    return key.startswith((PREFIX, WAVE_DOMAIN)) or RELOADER_DOMAIN in key
