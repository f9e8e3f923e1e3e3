"""Format 1 of the digests. Changing what these return for equal input would restart workloads."""

import hashlib
import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import msgspec

from rules.config.names import COPIES, HASH
from rules.config.references import Use
from rules.config.sources import Source
from rules.kube.objects import Json, annotations_of, mapping_at


@dataclass(frozen=True)
class HashKey:
    """`earlier` are the keys that this one has replaced."""

    secret: bytes = field(repr=False)
    earlier: tuple["HashKey", ...] = ()

    def called(self, key_id: str) -> "HashKey":
        """This key, unless an earlier one has that id."""
        return next((each for each in self.earlier if each.id == key_id), self)

    @cached_property
    def id(self) -> str:
        return self._sign(["id"])[:8]

    def entry(self, namespace: str, source_id: str, use: Use, source: Source | None) -> str:
        """`scope:digest` of the keys in use. An absent source looks to a pod like an empty one."""
        digests = source.digests if source else {}
        used = sorted(digests if use.keys is None else use.keys & digests.keys())
        parts = ["source", namespace, source_id, *(part for key in used for part in (key, digests[key]))]
        return f"{scope_of(use)}:{self._sign(parts)[:20]}"

    def content(self, entries: Mapping[str, str]) -> str:
        return self._sign(["content", *(part for entry in sorted(entries.items()) for part in entry)])[:32]

    def _sign(self, parts: Iterable[str | bytes]) -> str:
        signer = _keyed(self.secret).copy()
        signer.update(_framed(parts))
        return signer.hexdigest()


@lru_cache(8)
def _keyed(secret: bytes) -> hmac.HMAC:
    """Setting the key up costs more than a signature does."""
    return hmac.new(secret, digestmod="sha256")


def scope_of(use: Use) -> str:
    """Tells a change in which keys are used from a change in their values."""
    return "*" if use.keys is None else short_digest(sorted(use.keys))


def short_digest(parts: Iterable[str | bytes]) -> str:
    return hashlib.sha256(_framed(parts)).hexdigest()[:10]


def unstamped(template: Json) -> Json:
    """The pod template without the hash and the snapshot marker, and with empty metadata written one way."""
    metadata = mapping_at(template, "metadata") | {
        "annotations": {
            key: value for key, value in annotations_of(template).items() if key not in (HASH, COPIES)
        }
    }
    return template | {"metadata": {key: value for key, value in metadata.items() if value}}


def fingerprint(template: Json) -> str:
    return short_digest([msgspec.json.encode(unstamped(template), order="deterministic")])


def _framed(parts: Iterable[str | bytes]) -> bytes:
    """Each part follows its length, so that no two lists give the same bytes."""
    encoded = [part.encode() if isinstance(part, str) else part for part in parts]
    return b"".join([len(part).to_bytes(4, "big") + part for part in encoded])
