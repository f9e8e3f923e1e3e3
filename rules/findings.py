"""A fault in a user's object: where it is, what stands there, and what to do about it."""

import json
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from rules.text import printable

Path: TypeAlias = tuple[str | int, ...]
_LONGEST_VALUE = 80


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning"]
    path: Path
    value: object  # None where the field is absent, or too large to be worth showing
    message: str  # the fault, a semicolon, and the cure

    @property
    def field(self) -> str:
        """The path as YAML's readers write it: `spec.steps[0].traffic`."""
        steps = (
            f".{key}" if isinstance(key, str) and key.isascii() and key.isalnum() else f"[{shown(key)}]"
            for key in self.path
        )
        return "".join(steps).removeprefix(".")

    @property
    def detail(self) -> str:
        return printable(self.message if self.value is None else f"{shown(self.value)} {self.message}")

    def __str__(self) -> str:
        return f"{printable(self.field)}: {self.detail}" if self.path else self.detail

    def as_warning(self) -> "Finding":
        return replace(self, severity="warning")


def error(path: Path, value: object, message: str) -> Finding:
    return Finding("error", path, value, message)


def warning(path: Path, value: object, message: str) -> Finding:
    return Finding("warning", path, value, message)


def errors_in(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
