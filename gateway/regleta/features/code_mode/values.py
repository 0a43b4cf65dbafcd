"""Turns a script's values into JSON's, for its result and for its calls' arguments."""

import asyncio
import base64
import math
from collections import deque
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from pydantic_monty import MontyClassProxy

MAX_DEPTH = 64
MAX_DIGITS = 4000
"""Python's own JSON parser refuses an integer of over 4,300."""

_TOO_MANY_DIGITS = 10**MAX_DIGITS
_ON_THE_LOOP = 4096
"""About the most bytes that are converted sooner than they are handed to a thread and back."""


class NotJson(ValueError):
    """Its message continues a sentence whose subject is the value."""


class _TooLarge(NotJson):
    pass


async def json_value(value: object, max_bytes: int) -> Any:
    """Raises `NotJson`."""
    with suppress(_TooLarge):
        return _Converter(min(max_bytes, _ON_THE_LOOP)).convert(value)
    return await asyncio.to_thread(_Converter(max_bytes).convert, value)


class _Converter:
    """Counts as it goes: a list that holds another twice, forty times over, is small only in memory."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0

    def convert(self, value: object, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise NotJson(f"is nested more than {MAX_DEPTH} deep")
        if isinstance(value, MontyClassProxy):
            value = value.attributes
        if isinstance(value, dict):
            self._count(2)
            converted = {self._key(key): self.convert(item, depth + 1) for key, item in value.items()}
            if len(converted) < len(value):
                raise NotJson("has two keys that are the same in JSON, such as 1 and '1'")
            return converted
        if isinstance(value, list | tuple | deque | set | frozenset):
            self._count(2)
            items = [self.convert(item, depth + 1) for item in value]
            if isinstance(value, set | frozenset):
                with suppress(TypeError):
                    items = sorted(items)
            return items
        scalar = _scalar(value)
        if isinstance(scalar, str):
            # What is past the limit is not copied only to be refused.
            self._count(len(scalar[: self._max_bytes].encode()) + 3)
        else:
            self._count(len(str(scalar)) + 1)
        return scalar

    def _key(self, key: object) -> str:
        if isinstance(key, tuple | frozenset | MontyClassProxy):
            raise NotJson("has a key that is not text, a number or a date")
        if key is None or isinstance(key, bool):
            key = "null" if key is None else str(key).lower()
        return str(self.convert(key))

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._max_bytes:
            raise _TooLarge(f"is over {self._max_bytes:,} bytes as JSON")


def _scalar(value: object) -> str | int | float | None:
    match value:
        case int() if abs(value) >= _TOO_MANY_DIGITS:
            raise NotJson(f"has an integer of over {MAX_DIGITS:,} digits")
        case float() if not math.isfinite(value):
            return str(value)
        case None | str() | int() | float():
            return value
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Decimal() | PurePath():
            return str(value)
        case BaseException():
            return f"{type(value).__name__}: {value}"
    raise NotJson(f"has a value of the type {type(value).__name__}, which JSON cannot hold")
