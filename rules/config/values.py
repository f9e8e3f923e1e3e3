"""The values that annotations hold: booleans, lists and name patterns."""

import functools
import re
from collections.abc import Callable

_PLAIN_NAME = re.compile(r"[a-z0-9-]+")
_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_COPY_NAME = re.compile(r".+-tg-[0-9a-f]{20}")
# A comma within {1,3} belongs to the pattern.
_ITEM = re.compile(r"(?:\{\d+,\d*\}|[^,\n])+")


def boolean(text: str) -> bool | None:
    """As Go's ParseBool, which Reloader uses. None for anything else."""
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    return False if text in ("0", "f", "F", "false", "False", "FALSE") else None


def items_of(text: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(text) if item.strip()]


def is_object_name(text: str) -> bool:
    return bool(_OBJECT_NAME.fullmatch(text))


def is_copy_name(text: str) -> bool:
    """As a snapshot's copies are named."""
    return bool(_COPY_NAME.fullmatch(text))


def matches_only_itself(pattern: str) -> bool:
    return bool(_PLAIN_NAME.fullmatch(pattern))


def matches(pattern: str, name: str) -> bool:
    return pattern == name or (not matches_only_itself(pattern) and bool(_compiled(pattern)(name)))


def pattern_fault(pattern: str) -> str:
    """Why RE2 refuses the pattern, or nothing."""
    import re2

    try:
        matches(pattern, "")
    except re2.error as error:
        cause = error.args[0]
        return cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
    return ""


@functools.lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Callable[[str], object]:
    import re2  # 3 MB, which only a cluster that has patterns pays

    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**18
    fullmatch: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    return fullmatch
