"""From a URL to libpq's options. A URL may hold a password, so no message repeats it."""

import re
from collections.abc import Mapping

import psycopg
from psycopg.conninfo import conninfo_to_dict

from regleta_personnel.domain.errors import PersonnelError

_DEFAULTS = {
    "application_name": "regleta",
    "connect_timeout": "5",
    # A server that vanishes closes no socket.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_MALFORMED = (
    "database_url is not a PostgreSQL URL. Write postgresql://user:password@host:5432/database, with only "
    "libpq's options after '?', and percent-encode any @ / ? % or space in the password."
)


def connection_options(url: str) -> dict[str, str]:
    try:
        options = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        raise PersonnelError(_MALFORMED) from None
    # After a bare @ or / in a password, libpq takes the rest for the host, port or database, and quotes it.
    misread = "@" in options.get("host", "") + options.get("dbname", "")
    if misread or not re.fullmatch(r"[0-9,]*", options.get("port", "")):
        raise PersonnelError(_MALFORMED)
    return _DEFAULTS | options | {"client_encoding": "UTF8"}


def shown(options: Mapping[str, str]) -> str:
    parts = {"host": "host", "port": "port", "dbname": "database"}
    return ", ".join(
        ["PostgreSQL", *(f"{word} {options[key]}" for key, word in parts.items() if key in options)]
    )
