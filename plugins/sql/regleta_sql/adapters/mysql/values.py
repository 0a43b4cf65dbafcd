"""From the bytes of a result's row to its values, in the text protocol and in the binary one."""

import struct
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from typing import Any, Literal

from pymysql.constants import FIELD_TYPE, FLAG

from regleta_sql.adapters.mysql.statements import Token
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import as_text

_BINARY_CHARSET = 63
_FLOATING_SCALE = 31
_INTEGER_BYTES = {
    FIELD_TYPE.TINY: 1,
    FIELD_TYPE.SHORT: 2,
    FIELD_TYPE.YEAR: 2,
    FIELD_TYPE.INT24: 4,
    FIELD_TYPE.LONG: 4,
    FIELD_TYPE.LONGLONG: 8,
}
_QUERIES = ("SELECT", "WITH", "VALUES", "(")
_SET_OPERATIONS = {"UNION", "INTERSECT", "EXCEPT", "MINUS"}

ComputedBits = Literal["digits", "bytes", "either"]


def computed_bits(tokens: list[Token], columns: int) -> list[ComputedBits]:
    """How MariaDB would send a computed BIT in each column, which the column's description does not tell.

    It sends digits, but bytes from the outermost query's UNION or window functions.
    """
    words = [token.keyword for token in tokens]
    depths = list(accumulate((word == "(") - (word == ")") for word in words))
    selects = [depth for word, depth in zip(words, depths, strict=True) if word in ("SELECT", "VALUES")]
    if not selects or words[0] not in _QUERIES:
        return ["digits"] * columns
    top = min(selects)
    outer = [word for word, depth in zip(words, depths, strict=True) if depth <= top]
    if _SET_OPERATIONS.intersection(outer):
        return ["bytes"] * columns
    if "OVER" not in outer or "SELECT" not in outer:
        return ["digits"] * columns
    items = " ".join(outer[outer.index("SELECT") + 1 :]).partition(" FROM ")[0].split(",")
    forms: list[ComputedBits] = ["bytes" if "OVER" in item.split() else "digits" for item in items]
    stars = [position for position, item in enumerate(items) if item.rstrip().endswith("*")]
    if len(stars) == 1:
        forms[stars[0] : stars[0] + 1] = ["digits"] * (columns - len(items) + 1)
    return forms if len(forms) == columns else ["either"] * columns


def text_decoder(field: Any, bits: ComputedBits) -> Callable[[bytes], object]:
    """Dates stay text, since Python has no `0000-00-00`."""
    match field.type_code:
        case code if code in _INTEGER_BYTES:
            return int
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            return float
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            return lambda raw: Decimal(raw.decode())
        case FIELD_TYPE.BIT if field.flags & FLAG.BINARY and bits != "bytes":
            return lambda raw: _computed_bit(field, bits, raw)
        case FIELD_TYPE.BIT:
            return int.from_bytes
        case FIELD_TYPE.DATETIME | FIELD_TYPE.TIMESTAMP:
            return lambda raw: raw.decode().replace(" ", "T")
        case FIELD_TYPE.DATE | FIELD_TYPE.NEWDATE | FIELD_TYPE.TIME | FIELD_TYPE.JSON:
            return as_text
        case _:
            return bytes if field.charsetnr == _BINARY_CHARSET else as_text


def _computed_bit(field: Any, bits: ComputedBits, raw: bytes) -> int:
    as_bytes = int.from_bytes(raw)
    if not raw.isdigit() or raw != b"%d" % int(raw):
        return as_bytes
    if bits == "either" and len(raw) == (field.length + 7) // 8 and as_bytes.bit_length() <= field.length:
        raise SqlError(
            f"The server sent the BIT column {field.name[:200]!r} in a form that has two readings. "
            "Add 0 to the column inside the expression, as in MAX(b + 0) OVER ()."
        )
    return int(raw)


def binary_row(packet: Any, fields: list[Any], bits: list[ComputedBits]) -> list[Any]:
    # After a header byte comes a bit for each NULL, from the third bit on.
    packet.advance(1)
    nulls = int.from_bytes(packet.read((len(fields) + 9) // 8), "little") >> 2
    return [
        None if nulls >> n & 1 else _binary_value(packet, field, bits[n]) for n, field in enumerate(fields)
    ]


def _binary_value(packet: Any, field: Any, bits: ComputedBits) -> object:
    match field.type_code:
        case code if code in _INTEGER_BYTES:
            signed = not field.flags & FLAG.UNSIGNED
            return int.from_bytes(packet.read(_INTEGER_BYTES[code]), "little", signed=signed)
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            single = field.type_code == FIELD_TYPE.FLOAT
            [number] = packet.read_struct("<f" if single else "<d")
            if field.scale < _FLOATING_SCALE:
                return round(number, field.scale)
            return _shortest(number) if single else number
        case FIELD_TYPE.DATE | FIELD_TYPE.NEWDATE | FIELD_TYPE.DATETIME | FIELD_TYPE.TIMESTAMP:
            year, month, day, *time = _padded("<HBBBBBI", packet)
            date = f"{year:04}-{month:02}-{day:02}"
            has_time = field.type_code in (FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
            return f"{date}T{_clock(field.scale, *time)}" if has_time else date
        case FIELD_TYPE.TIME:
            negative, days, hours, *rest = _padded("<BIBBBI", packet)
            return ("-" if negative else "") + _clock(field.scale, days * 24 + hours, *rest)
        case _:
            return text_decoder(field, bits)(packet.read_length_coded_string())


def _padded(layout: str, packet: Any) -> tuple[int, ...]:
    """The server leaves out the last parts of a date or time when they are zero."""
    return struct.unpack(layout, packet.read_length_coded_string().ljust(struct.calcsize(layout), b"\0"))


def _clock(scale: int, hours: int, minutes: int, seconds: int, microseconds: int) -> str:
    fraction = f"{microseconds:06}"[:scale] if scale <= 6 or microseconds else ""
    return f"{hours:02}:{minutes:02}:{seconds:02}.{fraction}".removesuffix(".")


def _shortest(single: float) -> float:
    """With the fewest digits that name the same FLOAT: 0.1, not 0.10000000149011612."""
    for digits in range(6, 10):
        number = float(f"{single:.{digits}g}")
        with suppress(OverflowError):
            if struct.pack("<f", number) == struct.pack("<f", single):
                return number
    return single
