"""A driver's values, in forms that survive JSON."""

import json
import math
from base64 import b64encode
from datetime import date, time, timedelta
from decimal import Decimal

# Most JSON readers hold every number in a double, which has exact integers only this far.
_LARGEST_EXACT_INTEGER = 2**53


def exact(value: object) -> object:
    """`value`, or a string where JSON would lose or reject it."""
    match value:
        case None | str():
            return value
        case int():
            return str(value) if abs(value) > _LARGEST_EXACT_INTEGER else value
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Decimal():
            return format(value, "f")
        case bytes() | bytearray() | memoryview():
            return b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _duration(value)
        case list() | tuple():
            return [exact(item) for item in value]
        case dict():
            return {str(key): exact(item) for key, item in value.items()}
        case _:
            # UUIDs, network addresses and the like have one canonical text.
            return str(value)


def as_json(value: object) -> str:
    """Compact and unescaped, because a model pays for every character."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _duration(span: timedelta) -> str:
    """ISO 8601, as in `P1DT2H30M` or `-PT0.5S`."""
    sign, span = "-" if span < timedelta() else "", abs(span)
    seconds = Decimal(span.seconds % 60) + Decimal(span.microseconds) / 1_000_000
    parts = ((span.seconds // 3600, "H"), (span.seconds // 60 % 60, "M"), (seconds, "S"))
    clock = "".join(f"{amount}{unit}" for amount, unit in parts if amount)
    days = f"{span.days}D" if span.days else ""
    return f"{sign}P{days}T{clock}" if clock else f"{sign}P{days or 'T0S'}"
