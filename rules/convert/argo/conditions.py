"""Argo's success and failure conditions, where they are bounds on one number."""

import math
import re
from typing import Final

from rules.convert.checks import NoCounterpart
from rules.convert.fields import Field
from rules.kube.objects import Json

_RESULT: Final = r"(?:result(?:\[0\])?|asFloat\(result(?:\[0\])?\))"
_BOUND: Final = re.compile(rf"{_RESULT}(<=|>=|<|>|==)(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_NO_DATA: Final = re.compile(rf"len\(result\)==0|isNaN\({_RESULT}\)")
_DEFAULT: Final = re.compile(r"default\(result,-?[\d.]+\)")
# These say what a check does anyway: that every series must be within the bound.
_ALL_INSIDE: Final = re.compile(r"max\(result\)(?=<)|min\(result\)(?=>)")
_ANY_OUTSIDE: Final = re.compile(r"max\(result\)(?=>)|min\(result\)(?=<)")
_OPPOSITE: Final = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def bounds_of(condition: Field, text: str, *, is_failure: bool) -> Json:
    """`min` and `max` for the values that pass."""
    text = re.sub(r"\s+", "", re.sub(r"\bor\b", "||", re.sub(r"\band\b", "&&", text)))
    text, defaults = _DEFAULT.subn("result", text)
    alternatives = (_ANY_OUTSIDE if is_failure else _ALL_INSIDE).sub("result", text).split("||")
    on_values = [each for each in alternatives if not _NO_DATA.fullmatch(each)]
    if defaults or on_values != alternatives:
        condition.note("changed", "does not decide when there is no data: the release then waits")
    if not is_failure and len(on_values) == 1:
        on_values = on_values[0].split("&&")
    elif not is_failure:
        on_values = []
    found = [_BOUND.fullmatch(each) for each in on_values]
    if not found or not all(found) or (is_failure and "==" in "".join(on_values)):
        raise NoCounterpart(f"has a {condition.path[-1]} that is not a min or a max of the result")
    bounds: Json = {}
    for operator, number in (each.groups() for each in filter(None, found)):
        operator, limit = _OPPOSITE[operator] if is_failure else operator, float(number)
        if not math.isfinite(limit):
            raise NoCounterpart(f"has a {condition.path[-1]} whose number is too large")
        if "=" not in operator:
            # Tidegate's bounds are inclusive, and `result > 0` must still fail on 0.
            limit += max(abs(limit), 1) * (1e-9 if operator == ">" else -1e-9)
            limit = float(f"{limit:.12g}")
        if operator[0] in ">=":
            bounds["min"] = max(limit, bounds.get("min", limit))
        if operator[0] in "<=":
            bounds["max"] = min(limit, bounds.get("max", limit))
    return bounds
