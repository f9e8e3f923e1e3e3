"""A ConfigMap or Secret, reduced to what reload needs. No value is kept."""

import binascii
import hashlib
import sys
from collections.abc import Mapping
from typing import TypeAlias

import msgspec

from rules.config import names
from rules.config.options import Options
from rules.config.values import boolean, is_copy_name, items_of, pattern_fault
from rules.kube.objects import Json, annotations_of, is_deleted, labels_of, mapping_at, name_of
from rules.kube.selectors import selects

CONFIG_MAP, SECRET = "configmap", "secret"
SOURCE_KINDS = (CONFIG_MAP, SECRET)
# It has no content of its own, so only the controller follows it, by what the CSI driver reports.
PROVIDER_CLASS = "secretproviderclass"


class Source(msgspec.Struct, frozen=True, gc=False):
    """`digests` are unkeyed, so they never leave memory. `matches` answers Reloader's search.

    `is_copy` tells a snapshot's copy, and `is_token` the Secret of a service account's token. `allowed`
    are the patterns of the other namespaces that may follow it.
    """

    digests: dict[str, bytes]
    ignored: bool = False
    matches: bool = False
    is_copy: bool = False
    is_token: bool = False
    allowed: tuple[str, ...] = ()


Sources: TypeAlias = Mapping[str, Source | None]
"""By id, such as `configmap/app`, as one namespace sees them. None is a source that does not exist."""


def source_kind_called(word: str) -> str | None:
    singular = word.strip().lower().removesuffix("s")
    return {"cm": CONFIG_MAP, CONFIG_MAP: CONFIG_MAP, SECRET: SECRET}.get(singular)


def is_class(source_id: str) -> bool:
    return source_id.startswith(f"{PROVIDER_CLASS}/")


def is_secret(source_id: str) -> bool:
    return source_id.startswith(f"{SECRET}/")


def values_of(obj: Json) -> dict[str, bytes]:
    plain, encoded = ({}, "data") if obj["kind"] == "Secret" else (mapping_at(obj, "data"), "binaryData")
    values = {key: binascii.a2b_base64(value or "") for key, value in mapping_at(obj, encoded).items()}
    return values | {key: (value or "").encode() for key, value in plain.items()}


def read_source(obj: Json, options: Options) -> Source:
    annotations, labels = annotations_of(obj), labels_of(obj)
    is_labelled = names.SNAPSHOT_OF in labels
    ignored = (
        is_labelled
        or bool(boolean(annotations.get(names.IGNORE, "")))
        or (options.reloader and annotations.get(names.RELOADER_IGNORE) == "true")
        or not selects(options.resource_selector, labels)
    )
    digests = {sys.intern(key): hashlib.sha256(value).digest() for key, value in values_of(obj).items()}
    return Source(
        digests,
        ignored,
        matches=annotations.get(names.RELOADER_MATCH) == "true",
        is_copy=is_labelled
        and bool(obj.get("immutable"))
        and is_copy_name(name_of(obj))
        and not is_deleted(obj),
        is_token=obj.get("type") == "kubernetes.io/service-account-token",
        allowed=_allowed(annotations[names.ALLOW_NAMESPACES])
        if names.ALLOW_NAMESPACES in annotations
        else (),
    )


def _allowed(text: str) -> tuple[str, ...]:
    return tuple(pattern for pattern in items_of(text) if not pattern_fault(pattern))
