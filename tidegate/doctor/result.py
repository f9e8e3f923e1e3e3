"""What a check finds."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Result:
    """Only `failed` makes the exit code non-zero."""

    status: Literal["ok", "skipped", "warning", "failed"]
    message: str
    cure: str = ""
