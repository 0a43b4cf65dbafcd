"""What an API answered."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from regleta_openapi.domain.errors import CallError

# The SDK cannot send much deeper values.
_DEEPEST = 100


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    reason: str
    headers: Mapping[str, str]
    """With names in lower case."""
    content: bytes
    charset: str
    method: str
    """Of the last request, as a 303 leads to a GET."""
    redirected: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        try:
            return self.content.decode(self.charset, errors="replace").removeprefix("\ufeff")
        except (LookupError, UnicodeError):
            raise CallError(
                f"The API answered HTTP {self.status}, but its charset {self.charset!r} is not one for text."
            ) from None

    @property
    def status_line(self) -> str:
        return f"HTTP {self.status} {self.reason}".strip()


def structured(text: str) -> dict[str, Any] | None:
    """JSON text as an object, or None where that cannot be done."""
    try:
        value = json.loads(text, parse_float=_exact, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError):
        return None
    level = [value]
    for _ in range(_DEEPEST):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [inner for each in holders for inner in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return value if isinstance(value, dict) else {"result": value}
    return None


def _exact(digits: str) -> float | str:
    """A decimal that a float would round stays text."""
    number = float(digits)
    return number if Decimal(digits) in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else digits
