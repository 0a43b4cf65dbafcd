"""From a URL to libpq's options. A URL may hold a password, so no message repeats any of it."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from regleta_sql.domain.errors import SqlError

_DEFAULTS = {"connect_timeout": "5", "application_name": "regleta", "client_encoding": "UTF8"}
_MALFORMED = (
    "url is not a PostgreSQL URL. Write postgresql://user:password@host:5432/database, with only libpq's "
    "options after '?', and percent-encode any / ? % or space in the password."
)


def connection_string(url: str) -> str:
    authority, rest = re.split(r"(?=[/?])|\Z", url.strip().partition("://")[2], maxsplit=1)
    # libpq ends the password at its first @, and would quote the remainder as a host that it cannot find.
    authority = authority.replace("@", "%40", max(authority.count("@") - 1, 0))
    try:
        options = conninfo_to_dict(f"postgresql://{authority}{rest}")
    except (psycopg.Error, UnicodeError):
        raise SqlError(_MALFORMED) from None
    if "@" in rest.partition("?")[0] or not re.fullmatch(r"[0-9,]*", str(options.get("port", ""))):
        raise SqlError(_MALFORMED)
    return make_conninfo("", **(_DEFAULTS | options))
