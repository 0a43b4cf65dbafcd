"""From a PostgreSQL URL, as libpq or another tool writes it, to how to connect."""

import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from psycopg.pq import Conninfo

from regleta import RegletaError
from regleta.postgres import connection_options
from regleta_sql.adapters.url_options import POOLING, Option, either, folded, folded_names, read_options
from regleta_sql.domain.errors import SqlError

# A ? before the login's @ belongs to the password.
_PARTS = re.compile(r"(?P<place>(?:[^@/]*(?:@[^/?]*)?@)?[^?]*)\??(?P<query>.*)", re.DOTALL)
_LIBPQ = {folded(option.keyword.decode()): option.keyword.decode() for option in Conninfo.get_defaults()} | {
    "username": "user",
    "database": "dbname",
    "socket": "host",
    "logintimeout": "connect_timeout",
    "sslca": "sslrootcert",
    "requiressl": "requiressl",
}
_SETTINGS = {
    "currentschema": "search_path",
    "searchpath": "search_path",
    "schemasearchpath": "search_path",
    "timezone": "TimeZone",
    "locktimeout": "lock_timeout",
}
_MODES = {mode: mode for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")} | {
    "no-verify": "require"
}
_SERVER_TYPES = {
    "any": "any",
    "primary": "read-write",
    "master": "read-write",
    "secondary": "read-only",
    "slave": "read-only",
    "preferSecondary": "prefer-standby",
}
_FACTORIES = {
    "org.postgresql.ssl.NonValidatingFactory": "unchecked",
    "org.postgresql.ssl.DefaultJavaSSLFactory": "system",
    "org.postgresql.ssl.LibPQFactory": "libpq",
}
_TLS = folded_names("ssl sslmode sslaccept sslfactory")
_READ_ONLY = folded_names("readOnly default_transaction_read_only")
# A call is one transaction with no named statement, which suits a pooler, and sets its own encoding and time.
_IGNORED = POOLING | folded_names("""
    pgbouncer supa workaround uselibpqcompat encoding charset prepareThreshold reWriteBatchedInserts
    preparedStatementCacheQueries prepared_statement_cache_size defaultRowFetchSize stringtype
    assumeMinServerVersion binary_parameters default_query_exec_mode statement_cache_capacity pool_max_conns
    pool_min_conns pool_max_conn_lifetime pool_max_conn_idle_time pool_health_check_period statement_timeout
    query_timeout idle_in_transaction_session_timeout min_messages advisory_locks
""")
_KNOWN = {*_LIBPQ, *_SETTINGS, *_TLS, *_READ_ONLY, *_IGNORED, "schema", "targetservertype", "sslidentity"}
_ADVICE = (
    "write one of libpq's, such as sslmode or sslrootcert. "
    "A setting of the server goes in options=-cname%3Dvalue."
)


@dataclass(frozen=True)
class Address:
    options: dict[str, str] = field(repr=False)
    """For libpq."""
    settings: dict[str, str]
    """Set in each transaction, because a pooler refuses or drops those that come with the connection."""


def parse_url(url: str, *, writable: bool) -> Address:
    scheme, _, rest = url.strip().partition("://")
    jdbc = scheme.lower().startswith("jdbc:")
    parts = _PARTS.fullmatch(rest)
    assert parts
    place = f"postgresql://{parts['place']}"
    # First, since a password that was cut in two here would go on among the options.
    _libpq_options(place)
    options: dict[str, str] = {}
    settings: dict[str, str] = {}
    tls: dict[str, Option] = {}
    for option in read_options(parts["query"], _KNOWN, _ADVICE, plus_is_space=jdbc):
        match option.key:
            case "schema":
                # Prisma's is one name, in its exact case.
                settings["search_path"] = '"' + option.value.replace('"', '""') + '"'
            case "options":
                # SQLAlchemy writes the spaces around -c as +.
                options["options"] = re.sub(r"(?<=-c)\+|\+(?=-c)", " ", option.value)
            case "targetservertype":
                options["target_session_attrs"] = option.choice(_SERVER_TYPES)
            case "sslidentity":
                raise SqlError("The url's sslidentity is PKCS #12. Give it as PEM, in sslcert and sslkey.")
            case key if key in _READ_ONLY and option.choice(either(True, False)):
                option.refuse_writing(writable=writable)
            case key if key in _TLS:
                tls[key] = option
            case key if key in _SETTINGS:
                settings[_SETTINGS[key]] = option.value
            case key if key in _LIBPQ:
                options[_LIBPQ[key]] = option.value
    _add_tls(options, tls, jdbc=jdbc)
    query = urlencode(options, quote_via=quote, errors="surrogatepass")
    return Address(_libpq_options(f"{place}?{query}"), settings)


def _libpq_options(url: str) -> dict[str, str]:
    try:
        return connection_options(url)
    except RegletaError as error:
        raise SqlError(str(error)) from None


def _add_tls(options: dict[str, str], tls: dict[str, Option], *, jdbc: bool) -> None:
    mode = tls["sslmode"].choice(_MODES) if "sslmode" in tls else None
    factory = tls["sslfactory"].choice(_FACTORIES) if "sslfactory" in tls else None
    if "ssl" in tls:
        # JDBC checks the certificate for ssl=true, and libpq does not.
        if_true = "verify-full" if jdbc and factory != "unchecked" else "require"
        asked = tls["ssl"].choice(either(if_true, "disable") | _MODES)
        if mode in ("disable", "allow", "prefer") and asked not in (mode, "disable"):
            raise SqlError("The url's ssl and sslmode disagree. Keep only sslmode.")
        mode = mode or asked
    if factory == "system" and mode in ("verify-ca", "verify-full"):
        options.setdefault("sslrootcert", "system")
    if "sslaccept" in tls:
        strict = tls["sslaccept"].choice({"strict": True, "accept_invalid_certs": False})
        # In Prisma's URLs, sslcert is the authority.
        authority = options.pop("sslcert", None) if "sslkey" not in options else None
        if strict and mode == "disable":
            raise SqlError("The url's sslaccept=strict needs TLS, which it also disables. Remove one.")
        if strict:
            mode = "verify-full"
            options.setdefault("sslrootcert", authority or "system")
    if mode:
        options["sslmode"] = mode
    if options.get("sslrootcert") == "system" and mode == "verify-full":
        # The OpenSSL that comes with the driver may look for the system's authorities elsewhere.
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
