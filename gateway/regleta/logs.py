"""Logs on stderr, readable or as JSON lines, with secrets masked."""

import json
import logging
import math
import re
import sys
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

MASK = "***"
KEY_PREFIX = "rgl_"
LONGEST_SECRET = 16 * 1024
"""A text is masked this far past the place where it is cut, so that the cut splits no secret."""

_SHORTEST_SECRET = 4
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,256}:)[^\s/]{1,1024}(?=@)")
# An issued key is kept nowhere, so it is known by its form.
_ISSUED_KEY = re.compile(rf"{KEY_PREFIX}[A-Za-z0-9_-]{{43}}")
# So is a JWT. The tail is optional so that a near miss is passed once, not again from each "eyJ" in it.
_JWT = re.compile(r"eyJ[\w=-]*+(\.eyJ[\w=-]*+\.[\w=-]*+)?", re.ASCII)
_UNSTORABLE = re.compile("[\\x00\\ud800-\\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Secrets:
    """The values that must never be shown."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        # Masking "1" or "on" would hide nothing and garble everything.
        pieces = (piece.strip() for value in values for piece in (value, *value.splitlines()))
        worth_masking = {piece for piece in pieces if len(piece) >= _SHORTEST_SECRET}
        self._values = sorted({*self._values, *worth_masking}, key=len, reverse=True)
        self._beginnings = {value[:_SHORTEST_SECRET] for value in self._values}

    def mask_known(self, text: str) -> str:
        """Only the gateway's own values, as a writer could give any words the form of a secret."""
        # With a thousand keys, looking up each piece of a name is quicker than searching it for each key.
        pieces = (text[at : at + _SHORTEST_SECRET] for at in range(len(text)))
        if len(text) < len(self._values) and self._beginnings.isdisjoint(pieces):
            return text
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def mask_credentials(self, text: str) -> str:
        """Also keys and tokens, whose few kinds of character can hide no command."""
        text = _JWT.sub(lambda found: MASK if found[1] else found[0], self.mask_known(text))
        return _ISSUED_KEY.sub(MASK, text)

    def mask(self, text: str) -> str:
        return _URL_PASSWORD.sub(rf"\1{MASK}", self.mask_credentials(text))

    def storable(self, text: str, longest: int) -> str:
        """A caller's text, masked and cut, as any database can keep it."""
        return keepable(self.mask(text[: longest + LONGEST_SECRET])[:longest])


def keepable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def masked_data(value: Any, mask: Callable[[str], str]) -> Any:
    """JSON data as it can be kept and shown, with every text in it masked."""
    if isinstance(value, dict):
        return {keepable(mask(name)): masked_data(inner, mask) for name, inner in value.items()}
    if isinstance(value, list):
        return [masked_data(inner, mask) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # 1e999 is read as infinity, which JSON cannot write.
    return keepable(mask(value)) if isinstance(value, str) else value


def is_jwt(text: str) -> bool:
    """Only what would be masked is taken for a token."""
    found = _JWT.fullmatch(text)
    return bool(found and found[1])


def printable(text: str) -> str:
    """`text` on one line, unable to forge another or to drive a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def visible(text: str) -> str:
    """`text` for a person who must judge it: what takes no room on a screen is spelt out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Secrets, as_json: bool) -> None:
        super().__init__()
        self._secrets = secrets
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        level = record.levelname.lower()
        message = self._secrets.mask(record.getMessage())
        trace = self._secrets.mask(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            entry = {"time": time.isoformat(), "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | {"exception": trace} if trace else entry)
        line = f"{time.astimezone():%H:%M:%S} {level:<7} {printable(message)}"
        return "\n    ".join([line, *map(printable, trace.splitlines())])


def configure_logs(level: str, *, as_json: bool, secrets: Secrets) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(secrets, as_json))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Below warnings these narrate every request, and some print whole messages and headers.
    for library in ("mcp", "uvicorn", "httpx2", "httpcore2", "sse_starlette", "asyncio", "watchfiles"):
        logging.getLogger(library).setLevel(max(logging.WARNING, logging.getLogger().level))
