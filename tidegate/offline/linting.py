"""What `lint` and `plan` share: reading files, checking their objects, and reporting by file and line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from rules.findings import Path, warning
from rules.kube.objects import name_of, namespace_of
from rules.lint import Bundle, as_stored, check_nulls
from rules.routing.scripts.calls import Answer, Call
from rules.text import printable
from tidegate.offline.reading.files import Manifest, read_manifests
from tidegate.terminal import say

Severity = Literal["unreadable", "error", "warning", "dropped", "changed", "todo"]
_COLOURS = {"unreadable": "red", "error": "red", "warning": "yellow", "dropped": "yellow"}


@dataclass(frozen=True)
class Entry:
    """One line of the report, and one item of `findings` in the JSON."""

    file: str
    line: int
    severity: Severity
    message: str
    kind: str = ""
    namespace: str = ""
    name: str = ""
    field: str = ""

    @property
    def colour(self) -> str:
        return _COLOURS.get(self.severity, "")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        parts = (place, self.severity, f"{self.kind} {self.name}".strip(), self.field, self.message)
        return printable(": ".join(filter(None, parts)))


@dataclass(frozen=True)
class Report:
    bundle: Bundle
    manifests: list[Manifest]
    valid: list[Manifest]
    entries: list[Entry]

    def count(self, severity: Severity) -> int:
        return sum(entry.severity == severity for entry in self.entries)

    @property
    def exit_code(self) -> int:
        return 2 if self.count("unreadable") else 1 if self.count("error") else 0

    def print_entries(self, *, stderr: bool = False) -> None:
        for entry in self.entries:
            say(str(entry), entry.colour, stderr=stderr)


def lint_files(arguments: Sequence[str], namespace: str) -> Report:
    read, faults = read_manifests(arguments)
    manifests = [replace(each, obj=as_stored(each.obj, namespace)) for each in read]
    bundle = Bundle([each.obj for each in manifests], cache(_script_answer))
    entries = [Entry(fault.file, fault.line, "unreadable", fault.message) for fault in faults]
    valid = []
    for written, manifest in zip(read, manifests, strict=True):
        findings = *check_nulls(written.obj), *bundle.check(manifest.obj)
        found = [entry_at(manifest, one.path, one.severity, one.detail) for one in findings]
        entries += sorted(found, key=lambda entry: entry.line)
        if all(entry.severity == "warning" for entry in found):
            valid.append(manifest)
    return Report(bundle, manifests, valid, entries)


def _script_answer(call: Call) -> Answer:
    # Imported here, because most files have no script and it would slow every start.
    from scripting.runner import answer_now

    return answer_now(call)


def entry_at(manifest: Manifest, path: Path, severity: Severity, message: str, namespace: str = "") -> Entry:
    """`namespace` is for an object that names none."""
    obj = manifest.obj
    subject = obj["kind"], namespace_of(obj) or namespace, name_of(obj), warning(path, None, "").field
    return Entry(manifest.file, manifest.tree.line_of(path), severity, message, *subject)
