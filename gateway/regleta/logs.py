"""Logs on stderr, readable or as JSON lines, and untrusted text made safe for a terminal."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

from regleta.masking import Secrets

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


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
