"""PostgreSQL URLs, read alike by the gateway and its plugins. Importing this needs no driver."""

import re

from regleta.errors import RegletaError

__all__ = ["connection_options", "is_postgres_url"]

# SQLAlchemy's URLs name a driver too, as in postgresql+psycopg://.
_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<login>[^@/]*(?:@[^/?]*)?)@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)


def is_postgres_url(url: str) -> bool:
    """Whether the scheme is PostgreSQL's. The rest is not checked."""
    return _URL.match(url.strip()) is not None


def connection_options(url: str, *, setting: str = "url") -> dict[str, str]:
    """The libpq options that `url` gives, such as `host` and `dbname`, with no defaults added.

    Raises a `RegletaError` that names `setting` and quotes nothing, as any part may be the password.
    """
    malformed = RegletaError(
        f"{setting} is not of the form postgresql://user:password@host:5432/database?option=value. "
        "Check the names of its options, and percent-encode the password and the database: "
        "write a % as %25, / as %2F, ? as %3F and a space as %20, and write @ as %40."
    )
    if (parts := _URL.match(url.strip())) is None:
        raise malformed
    login, hosts, path, query = parts.groups("")
    # Either way libpq could take a part of the password for the host or the database, and quote it later.
    if ("@" in path and ":" in login + hosts) or re.search(r"[?&](?:ssl)?password=", login):
        raise malformed
    try:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict
    except ImportError as error:
        raise RegletaError(
            f"PostgreSQL needs a driver ({error}). Install regleta's `postgres` extra: regleta[postgres]."
        ) from error
    try:
        # libpq would end the login at its first @.
        options = conninfo_to_dict(f"postgresql://{login.replace('@', '%40')}@{hosts}{path}{query}")
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    if not re.fullmatch(r"[0-9,]*", str(options.get("port", ""))):
        raise malformed
    return {name: str(value) for name, value in options.items()}
