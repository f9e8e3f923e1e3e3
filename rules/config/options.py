"""The server settings that decide what is followed."""

import msgspec

from rules.kube.objects import Json

# Where the controller publishes them, for commands.
OPTIONS_CONFIG_MAP = "tidegate-reload"


class Options(msgspec.Struct, frozen=True):
    """`skip_kinds` are lower-case kinds of workload or source."""

    reload_all: bool = False
    reloader: bool = True
    wave: bool = True
    skip_kinds: frozenset[str] = frozenset()
    watch_namespaces: frozenset[str] = frozenset()
    skip_namespaces: frozenset[str] = frozenset()
    namespace_selector: Json = {}
    resource_selector: Json = {}
    snapshots: bool = False
    only_namespaces: frozenset[str] = frozenset()
    csi_rotation: bool = False

    def covers(self, namespace: str) -> bool:
        """By name; the namespace selector needs its labels."""
        is_watched = all(namespace in each for each in (self.watch_namespaces, self.only_namespaces) if each)
        return is_watched and namespace not in self.skip_namespaces
