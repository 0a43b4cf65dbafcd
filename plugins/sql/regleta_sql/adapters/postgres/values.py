"""Values from and to PostgreSQL's text, which holds what Python's types cannot: BC, months, infinity."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import as_json, as_text

BOOL, BYTEA, INT8, INT2, INT4, OID, JSON, FLOAT4, FLOAT8 = 16, 17, 20, 21, 23, 26, 114, 700, 701
DATE, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL, TIMETZ = 1082, 1083, 1114, 1184, 1186, 1266
INFERRED, NUMERIC, JSONB = 0, 1700, 3802

_DEEPEST_JSON = 100
_ARRAY_BOUNDS = re.compile(r"^[-\[\]:0-9]+=")
_BASE64 = re.compile(r"(?>[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_SIGNED_YEAR = re.compile(r"([-+]\d{4,7}|0000)(-\d\d-\d\d.*)")
_CLOCK = re.compile(r"(\d\d:\d\d:\d\d)(?:\.(\d+))?([-+]\d\d)?(.*)")
_INTERVAL = re.compile(
    r"(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?(?:([-+]?)(\d+):(\d+):([\d.]+))?"
)


@dataclass(frozen=True)
class Type:
    oid: int
    """The elements' type, for an array."""
    delimiter: str | None = None
    """What parts the elements; None unless this is an array."""

    def load(self, raw: bytes | None) -> object:
        if raw is None:
            return None
        load = _LOADERS.get(self.oid, str)
        if not self.delimiter:
            return load(as_text(raw))
        # Latin-1 carries the bytes through, so that an array's own escapes are undone before ours are added.
        return _array(
            raw.decode("latin-1"), self.delimiter, lambda item: load(as_text(item.encode("latin-1")))
        )

    def dump(self, value: object) -> str:
        if self.delimiter and isinstance(value, list):
            return "{" + self.delimiter.join(self._dump_element(item) for item in value) + "}"
        if not isinstance(value, str):
            return as_json(value)
        # An answer gives binary as base64, which the server would take for the bytes of its letters.
        if self.oid == BYTEA and value and _BASE64.fullmatch(value):
            raise SqlError(
                "A string for a bytea could be base64 or text. "
                "Write decode(:name, 'base64') or convert_to(:name, 'UTF8')."
            )
        if self.oid in (DATE, TIMESTAMP, TIMESTAMPTZ) and (found := _SIGNED_YEAR.fullmatch(value)):
            year = int(found[1])
            return f"{year:04}{found[2]}" if year > 0 else f"{1 - year:04}{found[2]} BC"
        return value

    def _dump_element(self, item: object) -> str:
        if item is None:
            return "NULL"
        if isinstance(item, list) and self.oid not in (JSON, JSONB):
            return self.dump(item)
        return '"' + re.sub(r'["\\]', r"\\\g<0>", Type(self.oid).dump(item)) + '"'


def parameter_type(value: object) -> int:
    """The server infers the type of a string from its place, so one can be a date, a UUID or an enum."""
    match value:
        case bool():
            return BOOL
        case int():
            return INT4 if -(2**31) <= value < 2**31 else INT8 if -(2**63) <= value < 2**63 else NUMERIC
        case float():
            # As a literal is. A double would make the arithmetic around it inexact.
            return NUMERIC
        case _:
            return INFERRED


def _array(text: str, delimiter: str, load: Callable[[str], object]) -> object:
    part = rf'[{{}}]|"((?>[^"\\]|\\.)*+)"|[^{{}}{re.escape(delimiter)}]+'
    levels: list[list[object]] = [[]]
    for found in re.finditer(part, _ARRAY_BOUNDS.sub("", text), re.DOTALL):
        if found[0] == "{":
            levels.append([])
        elif found[0] == "}":
            finished = levels.pop()
            levels[-1].append(finished)
        elif found[1] is not None:
            levels[-1].append(load(re.sub(r"(?s)\\(.)", r"\1", found[1])))
        else:
            levels[-1].append(None if found[0] == "NULL" else load(found[0]))
    return levels[0][0]


def _clock(text: str) -> str:
    found = _CLOCK.fullmatch(text)
    if not found:
        return text
    clock, fraction, zone, zone_minutes = found.groups()
    return clock + (f".{fraction:0<6}" if fraction else "") + (zone + (zone_minutes or ":00") if zone else "")


def _moment(text: str) -> str:
    if text.endswith("infinity"):
        return text
    day, _, clock = text.removesuffix(" BC").partition(" ")
    digits, _, rest = day.partition("-")
    # ISO 8601 has a year 0, which is 1 BC, and signs any year outside 0 to 9999.
    year = 1 - int(digits) if text.endswith(" BC") else int(digits)
    day = f"{year:04}-{rest}" if 0 <= year <= 9999 else f"{year:+05}-{rest}"
    return f"{day}T{_clock(clock)}" if clock else day


def _interval(text: str) -> str:
    # The server could write ISO 8601 itself, but that setting would also change what ::text gives.
    found = _INTERVAL.fullmatch(text)
    if not found:
        return text
    years, months, days, sign, *clock = found.groups("")

    def spell(amounts: list[str], units: str, sign: str = "") -> str:
        parts = zip((Decimal(sign + (amount or "0")) for amount in amounts), units, strict=True)
        return "".join(f"{amount:f}{unit}" for amount, unit in parts if amount)

    date, time = spell([years, months, days], "YMD"), spell(clock, "HMS", sign)
    return f"P{date}T{time}" if time else f"P{date or 'T0S'}"


def _json(text: str) -> object:
    """The document, or its text if an answer could not carry it whole."""
    try:
        document = json.loads(text, parse_float=_json_fraction, object_pairs_hook=_json_object)
        as_json(document).encode()
    except (ValueError, ArithmeticError, RecursionError):
        return text
    level = [document]
    for _ in range(_DEEPEST_JSON):
        containers = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for item in containers if not _is_scalar(item) for child in item]
        if not level:
            return document
    return text


def _is_scalar(item: object) -> bool:
    return item is None or isinstance(item, str | int | float)


def _json_fraction(text: str) -> float | str:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else text


def _json_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


_LOADERS: dict[int, Callable[[str], object]] = {
    BOOL: lambda text: text == "t",
    BYTEA: lambda text: bytes.fromhex(text.removeprefix("\\x")),
    INTERVAL: _interval,
    **dict.fromkeys((INT2, INT4, INT8, OID), int),
    **dict.fromkeys((FLOAT4, FLOAT8), float),
    **dict.fromkeys((JSON, JSONB), _json),
    **dict.fromkeys((TIME, TIMETZ), _clock),
    **dict.fromkeys((DATE, TIMESTAMP, TIMESTAMPTZ), _moment),
}
