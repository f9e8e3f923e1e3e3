"""Reads a spec into its types, and reports every unknown or mistyped field on the way."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec

from rules.api.schema import INT_OR_STRING, schema_of
from rules.api.shared_routing import RoutingSpec, SharedSpec, is_traffic_routing
from rules.api.spec import RolloutSpec
from rules.findings import Finding, Path, error
from rules.kube.objects import Json

Spec = TypeVar("Spec")
_Unknown = Literal["error", "warning"] | None
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "is not a mapping; write `field: value` lines under it"),
    "array": ((list,), "is not a list; start each item with a dash"),
    "string": ((str,), "is not a string; write one, in quotes"),
    "integer": ((int,), "is not a whole number; write one, with no quotes or unit"),
    "number": ((int, float), "is not a number; write one, with no quotes or unit"),
    "boolean": ((bool,), "is not true or false; write one of them, with no quotes"),
    INT_OR_STRING: ((int, str), 'is not a whole number or a string; write one such as 2 or "20%"'),
}
_schema = cache(schema_of)


@dataclass(frozen=True)
class Shaped(Generic[Spec]):
    spec: Spec  # with an empty value in the place of each mistyped one
    findings: list[Finding]

    def joined(self, later: Iterable[Finding]) -> list[Finding]:
        """All findings, but for those that are about an empty stand-in."""
        faulty = [finding.path for finding in self.findings]
        return self.findings + [f for f in later if not any(f.path[: len(path)] == path for path in faulty)]


def read_spec(obj: Json, spec_type: type[Spec], *, unknown: _Unknown = None) -> Shaped[Spec]:
    findings: list[Finding] = []

    def conform(value: Any, schema: Json, path: Path) -> Any:
        kind = INT_OR_STRING if INT_OR_STRING in schema else schema.get("type")
        if kind is None:
            return value
        types, complaint = _TYPES[kind]
        if type(value) not in types or (kind == "number" and abs(value) > sys.float_info.max):
            defaults = ", or {} for the defaults" if kind == "object" and value is True else ""
            findings.append(error(path, value, complaint + defaults))
            return types[0]()
        if kind == "array":
            return [conform(item, schema["items"], (*path, index)) for index, item in enumerate(value)]
        if kind != "object":
            return value
        fields, kept = schema.get("properties", {}), {}
        for key, item in value.items():
            if (inner := fields.get(key, schema.get("additionalProperties"))) is None:
                if unknown:
                    findings.append(Finding(unknown, (*path, key), None, _unknown_field(key, fields)))
            elif item is not None:
                kept[key] = conform(item, inner, (*path, key))
        return kept

    spec = conform(obj.get("spec", {}), _schema(spec_type), ("spec",))  # type: ignore[arg-type]
    return Shaped(msgspec.convert(spec, spec_type), findings)


def routing_spec_of(obj: Json) -> RoutingSpec:
    """Of a TrafficRouting, or of Tidegate's or Kruise's Rollout, however mistyped."""
    return read_spec(obj, SharedSpec).spec if is_traffic_routing(obj) else read_spec(obj, RolloutSpec).spec


def _unknown_field(key: str, fields: Iterable[str]) -> str:
    close = get_close_matches(key, fields, n=1)
    cure = f"did you mean {close[0]}?" if close else f"the fields here are {', '.join(fields)}"
    return f"unknown field; {cure}"
