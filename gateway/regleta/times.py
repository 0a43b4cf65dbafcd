"""Moments as people type them."""

import re
from datetime import UTC, datetime, timedelta

from regleta.errors import RegletaError, quoted
from regleta.store.tables import now

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_SPAN = re.compile(r"([0-9]{1,9})([smhdw])")


def parse_moment(text: str, *, ahead: bool) -> datetime:
    """An ISO date or time, in UTC unless it says otherwise; or a span such as `30d`, ahead or ago."""
    try:
        if span := _SPAN.fullmatch(text):
            return now() + timedelta(**{_UNITS[span[2]]: int(span[1])}) * (1 if ahead else -1)
        # A plus that was not escaped in a URL arrives as a space.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise RegletaError(
            f"{quoted(text)} is not a time. Write one like 2030-01-31 or 2030-01-31T09:00:00Z, "
            "or a span like 90s, 15m, 12h or 30d."
        ) from None


__all__ = ["now", "parse_moment"]
