"""From the bytes that the server sends to values. Dates stay text, since Python has no `0000-00-00`."""

from collections.abc import Callable
from decimal import Decimal

from pymysql.constants import FIELD_TYPE, FLAG

from regleta_sql.domain.values import as_text

_BINARY_CHARSET = 63


def decoder(type_code: int, charset: int, flags: int) -> Callable[[bytes], object]:
    match type_code:
        case FIELD_TYPE.TINY | FIELD_TYPE.SHORT | FIELD_TYPE.INT24 | FIELD_TYPE.LONG | FIELD_TYPE.LONGLONG:
            return int
        case FIELD_TYPE.YEAR:
            return int
        case FIELD_TYPE.FLOAT | FIELD_TYPE.DOUBLE:
            return float
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            return lambda raw: Decimal(raw.decode())
        case FIELD_TYPE.BIT if flags & FLAG.BINARY:
            # MariaDB sends a computed BIT, such as MAX(b), in digits, unless a window function computed it.
            return lambda raw: int(raw) if raw.isdigit() else int.from_bytes(raw)
        case FIELD_TYPE.BIT:
            return int.from_bytes
        case FIELD_TYPE.DATETIME | FIELD_TYPE.TIMESTAMP:
            return lambda raw: raw.decode().replace(" ", "T")
        case FIELD_TYPE.DATE | FIELD_TYPE.NEWDATE | FIELD_TYPE.TIME | FIELD_TYPE.JSON:
            return as_text
        case _:
            return bytes if charset == _BINARY_CHARSET else as_text
