"""A driver's values, in forms that survive JSON."""

import json
import math
from base64 import b64encode
from decimal import Decimal

# Most JSON readers hold every number in a double, which has exact integers only this far.
_LARGEST_EXACT_INTEGER = 2**53


def exact(value: object) -> object:
    """`value`, or a string where JSON would lose or reject it."""
    match value:
        case int():
            return str(value) if abs(value) > _LARGEST_EXACT_INTEGER else value
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Decimal():
            return format(value, "f")
        case bytes() | bytearray() | memoryview():
            return b64encode(value).decode()
        case list() | tuple():
            return [exact(item) for item in value]
        case dict():
            return {str(key): exact(item) for key, item in value.items()}
        case _:
            return value


def as_json(value: object) -> str:
    """Compact and unescaped, because a model pays for every character."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(raw: bytes) -> str:
    """A database may store any bytes as text. Escapes keep those that are not UTF-8 apart."""
    return raw.decode(errors="backslashreplace")
