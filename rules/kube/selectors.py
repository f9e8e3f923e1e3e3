"""Label selectors: kubectl's text form, the API's structured form, and matching."""

import re
from collections.abc import Mapping

from rules.kube.objects import Json, mapping_at, mappings_at

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?P<key>(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME})"
_VALUE = re.compile(rf"(?:{_NAME})?", re.ASCII)
# `key:value`, `key:*` and `key=*` are Reloader's spellings.
_TERMS = [
    (re.compile(pattern, re.ASCII), operator)
    for pattern, operator in [
        (rf"{_KEY}(?:\s*(?::|==?)\s*\*)?", "Exists"),
        (rf"!\s*{_KEY}", "DoesNotExist"),
        (rf"{_KEY}\s*!=(?P<values>[^,]*)", "NotIn"),
        (rf"{_KEY}\s*(?:==?|:)(?P<values>[^,]*)", "In"),
        (rf"{_KEY}\s+in\s*\((?P<values>[^()]+)\)", "In"),
        (rf"{_KEY}\s+notin\s*\((?P<values>[^()]+)\)", "NotIn"),
    ]
]


def parse_selector(text: str) -> Json:
    """`a=b,c in (d,e),!f` as a LabelSelector. Raises ValueError, naming the bad term."""
    terms = [term.strip() for term in re.split(r",(?![^(]*\))", text) if term.strip()]
    return {"matchExpressions": [_parse_term(term) for term in terms]} if terms else {}


def _parse_term(term: str) -> Json:
    for pattern, operator in _TERMS:
        if not (found := pattern.fullmatch(term)):
            continue
        if "values" not in pattern.groupindex:
            return {"key": found["key"], "operator": operator}
        values = [value.strip() for value in found["values"].split(",")]
        if all(_VALUE.fullmatch(value) for value in values):
            return {"key": found["key"], "operator": operator, "values": values}
    raise ValueError(f"{term!r} is not a label selector term; write key=value, key, !key or key in (a,b)")


def are_labels(pairs: Mapping[str, str]) -> bool:
    return all(re.fullmatch(_KEY, key, re.ASCII) and _VALUE.fullmatch(value) for key, value in pairs.items())


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector matches. An empty one matches everything."""
    if not selector:
        return True
    if any(labels.get(key) != value for key, value in mapping_at(selector, "matchLabels").items()):
        return False
    return all(_holds(term, labels) for term in mappings_at(selector, "matchExpressions"))


def _holds(term: Json, labels: Mapping[str, str]) -> bool:
    key, operator = str(term.get("key")), str(term.get("operator"))
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == (operator == "Exists")
    return (key in labels and labels[key] in (term.get("values") or ())) == (operator == "In")


def selector_text(selector: Json) -> str:
    """A LabelSelector that the API server has validated, in the form that a list request takes."""
    terms = [f"{key}={value}" for key, value in mapping_at(selector, "matchLabels").items()]
    for term in mappings_at(selector, "matchExpressions"):
        key, values = term["key"], ",".join(term.get("values") or ())
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)
