"""Spares Typer the conversion of flags that need none."""

from enum import EnumType
from typing import Any

from typer.core import TyperArgument, TyperOption

_TYPERS_OWN = TyperOption.get_runtime_param


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


class _Plain:
    """Typer converts with pydantic, whose import is 9 MB of a server and a fifth of a command's time."""

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        wanted, is_many = param.type_descriptor.annotation, param.multiple or param.nargs == -1
        if value is None:
            return () if is_many else None
        if param.type_descriptor.parameter_info.parser is None:
            if wanted is str and _is_text(value):
                return value
            if wanted == list[str] and isinstance(value, list | tuple) and all(map(_is_text, value)):
                return list(value)
            if isinstance(wanted, EnumType) and value in list(wanted):
                return wanted(value)
        return _TYPERS_OWN(param).coerce(value, param=param, ctx=ctx)


def skip_needless_conversions() -> None:
    """Any other value, and every error, is still Typer's."""
    for kind in TyperOption, TyperArgument:
        kind.get_runtime_param = _Plain  # type: ignore[method-assign, assignment]
