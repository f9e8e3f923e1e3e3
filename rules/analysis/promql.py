"""Users' PromQL: filling in its placeholders, and what can be told from its text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from rules.analysis.subject import Side
from rules.kube.objects import name_of

PLACEHOLDERS: Final = ("pods", "service", "revision", "namespace", "name")
LONGEST_QUERY: Final = 4000
# The parser's time grows with the square of a query's depth.
_MOST_OPERATORS: Final = 100
# `${1}` is left alone: it belongs to label_replace.
_PLACEHOLDER: Final = re.compile(r"\$\{([A-Za-z][^{}]{0,40})\}")
# No pod or revision has this name. An empty value would select every series that lacks the label.
_NOTHING: Final = "-"


def placeholders_in(*texts: str) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def filled(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def any_of(names: Iterable[str]) -> str:
    """A regular expression for Kubernetes names. With no backslash, it fits in any kind of PromQL string."""
    return "|".join(sorted(name.replace(".", "[.]") for name in names)) or _NOTHING


def names_of(side: Side, namespace: str) -> dict[str, str]:
    """The placeholders that stand for one name."""
    return {"service": side.service, "revision": side.revision, "namespace": namespace, "name": side.workload}


def rendered(query: str, side: Side, namespace: str) -> str:
    values = names_of(side, namespace) | {"pods": any_of(map(name_of, side.pods))}
    # Only a status or a label that was edited by hand can hold anything else.
    safe = {key: re.sub(r"[^-\w.|\[\]]", "_", value) or _NOTHING for key, value in values.items()}
    return filled(query, safe)


@dataclass(frozen=True)
class Outline:
    gives_numbers: bool
    # The longest range that it looks back over, in seconds.
    window: float


def outline(query: str) -> Outline:
    """Raises ValueError for what is not PromQL."""
    import promql_parser as promql  # only a cluster that has such checks pays for loading it

    if len(query) > LONGEST_QUERY:
        raise ValueError(f"it has over {LONGEST_QUERY} characters")
    text = filled(query, dict.fromkeys(PLACEHOLDERS, "x"))
    bare = re.sub(r"\"(\\.|[^\"\\])*\"|'(\\.|[^'\\])*'|`[^`]*`|#.*", "", text)
    operators = re.findall(r"(?i)[-+*/%^(<>]|[=!]=|\b(?:or|and|unless|atan2)\b", bare)
    if len(operators) > _MOST_OPERATORS:
        raise ValueError(f"it has over {_MOST_OPERATORS} operators and brackets")
    root, windows = promql.parse(text), [0.0]
    ranges = (promql.MatrixSelector, promql.SubqueryExpr)

    def visit(node: Any) -> None:
        if isinstance(node, ranges) and node.range:
            windows.append(node.range.total_seconds())

    promql.walk(root, visit)
    return Outline(not isinstance(root, (*ranges, promql.StringLiteral)), max(windows))
