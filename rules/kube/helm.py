"""The Secret in which Helm records one revision of a release.

Helm creates it before it runs a hook or writes an object, and sets its status when it has finished.
"""

import base64
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

import msgspec
import yaml

from rules.kube.objects import Json, annotations_of, dig, name_of

RECORD_TYPE: Final = "helm.sh/release.v1"
RELEASE_ANNOTATION: Final = "meta.helm.sh/release-name"
UPGRADING, ROLLING_BACK, FAILED, DEPLOYED = "pending-upgrade", "pending-rollback", "failed", "deployed"
_LARGEST_RECORD: Final = 16 * 2**20
_LARGEST_OBJECT: Final = 2**17
_GZIP: Final = 16 + zlib.MAX_WBITS


class _Run(msgspec.Struct):
    phase: str = ""


class _Hook(msgspec.Struct):
    name: str = ""
    kind: str = ""
    events: list[str] | None = None
    last_run: _Run = msgspec.field(default_factory=_Run)


class Record(msgspec.Struct):
    """Without the values, which hold secrets."""

    manifest: str = ""
    hooks: list[_Hook] | None = None
    # Helm 4 says "ssa" if it applies server-side, and so writes every object.
    apply_method: str = ""

    def jobs_run_before(self) -> list[str]:
        """The hooks that have run ahead of the upgrade, as migrations do."""
        return [
            f"{hook.kind} {hook.name}"
            for hook in self.hooks or ()
            if hook.kind in ("Job", "Pod") and "pre-upgrade" in (hook.events or ()) and hook.last_run.phase
        ]

    def find(self, kind: str, name: str) -> Json | None:
        found = (each for each in self._objects_mentioning(kind, name) if each.get("kind") == kind)
        return next((each for each in found if name_of(each) == name), None)

    def _objects_mentioning(self, *words: str) -> Iterator[Json]:
        for text in re.split(r"^---$", self.manifest, flags=re.MULTILINE):
            if len(text) > _LARGEST_OBJECT or not all(word in text for word in words):
                continue
            with suppress(yaml.YAMLError, RecursionError, ValueError):
                # With aliases, a short text can stand for a huge object.
                has_alias = any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text))
                if not has_alias and isinstance(obj := yaml.safe_load(text), dict):
                    yield obj


def read_record(secret: Json) -> Record:
    """Empty if it cannot be read."""
    try:
        packed = base64.b64decode(base64.b64decode(str(dig(secret, "data", "release"))))
        return msgspec.json.decode(zlib.decompressobj(_GZIP).decompress(packed, _LARGEST_RECORD), type=Record)
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        return Record()


def previous_name(secret: Json) -> str:
    stem, _, version = name_of(secret).rpartition(".v")
    return f"{stem}.v{int(version) - 1}" if version.isdecimal() else ""


def release_of(obj: Json) -> str:
    """The Helm release that installed it."""
    return annotations_of(obj).get(RELEASE_ANNOTATION, "")
