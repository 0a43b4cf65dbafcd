"""From a `mysql://` URL to where and how to connect. No message repeats the URL, which holds a password."""

import re
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, unquote, urlsplit

from regleta_sql.adapters.url_options import POOLING, Option, either, folded_names, read_options
from regleta_sql.domain.errors import SqlError

_MALFORMED = (
    "url should look like mysql://user:password@host:3306/database, with one host. "
    "In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
)
_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_MODE_NAMES = (
    {mode: mode for mode in _MODES}
    | {"disable": "disabled", "prefer": "preferred", "verify_full": "verify_identity"}
    | dict.fromkeys(("require", "trust", "skip-verify", '{"rejectUnauthorized":false}'), "required")
    | {'{"rejectUnauthorized":true}': "verify_identity"}
    | either("verify_identity", "disabled")
)
# The least that each value of each option asks for.
_TLS: dict[str, dict[str, str]] = {
    **dict.fromkeys(("sslmode", "ssl", "tls"), _MODE_NAMES),
    "sslaccept": {"strict": "verify_identity", "accept_invalid_certs": "required"},
    "usessl": either("required", "disabled"),
    "ssldisabled": either("disabled", "preferred"),
    "requiressl": either("required", "preferred"),
    "trustservercertificate": either("preferred", "verify_ca"),
    **dict.fromkeys(("verifyservercertificate", "sslverifycert"), either("verify_ca", "preferred")),
    **dict.fromkeys(("sslverifyidentity", "sslcheckhostname"), either("verify_identity", "preferred")),
    # Without TLS, the driver always may fetch the key.
    "allowpublickeyretrieval": either("", "required"),
}
_FIELDS = {name: name for name in ("user", "password", "socket", "sslca", "sslcert", "sslkey")} | {
    "username": "user",
    "unixsocket": "socket",
    "socketpath": "socket",
    "localsocket": "socket",
    "serversslcert": "sslca",
}
_REFUSED = {
    **dict.fromkeys(
        folded_names("sslidentity trustCertificateKeyStoreUrl clientCertificateKeyStoreUrl"),
        "Give the certificates as PEM files, in ssl-ca, ssl-cert and ssl-key.",
    ),
    **dict.fromkeys(
        folded_names("sessionVariables init_command sql_mode collation connectionCollation"),
        "Remove it: sessions have the server's own settings.",
    ),
}
# These tune another driver, or how it converts values. Here text is utf8mb4 and times are the server's text.
_IGNORED = POOLING | folded_names("""
    charset encoding characterEncoding useUnicode parseTime loc serverTimezone connectionTimeZone timezone
    useLegacyDatetimeCode useJDBCCompliantTimezoneShift zeroDateTimeBehavior tinyInt1isBit dateStrings
    supportBigNumbers bigNumberStrings decimalNumbers autoReconnect connect_timeout read_timeout write_timeout
    cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit useServerPrepStmts rewriteBatchedStatements
    useCursorFetch interpolateParams allowMultiQueries multiStatements multipleStatements maxAllowedPacket
    allowNativePasswords createDatabaseIfNotExist waitForConnections queueLimit binary_prefix
    permitMysqlScheme
""")
_KNOWN = {*_TLS, *_FIELDS, *_REFUSED, *_IGNORED}
_ADVICE = "write one of ssl-mode, ssl-ca, ssl-cert, ssl-key, socket, user and password."
# Go's driver takes its password as it stands.
_GO = re.compile(
    r"(?P<user>[^:]*?)(?::(?P<password>.*))?@(?:tcp\((?P<host>[^)]*)\)|unix\((?P<socket>[^)]*)\))(?P<rest>/.*)"
)


@dataclass(frozen=True)
class Tls:
    mode: str
    authority: str | None
    certificate: str | None
    key: str | None

    @cached_property
    def context(self) -> ssl.SSLContext:
        """Built once, and off the event loop: loading the system's authorities is slow."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.mode == "verify_identity"
        try:
            if not self.mode.startswith("verify"):
                context.verify_mode = ssl.CERT_NONE
            elif self.authority:
                context.load_verify_locations(self.authority)
            else:
                context.load_default_certs()
            if self.certificate:
                # Without a password, OpenSSL would ask for one at the terminal.
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise SqlError(f"Cannot load the url's ssl-ca, ssl-cert or ssl-key file: {error}") from None
        return context


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    socket: str | None
    user: str
    password: str = field(repr=False)
    database: str | None
    tls: Tls


def parse_url(url: str) -> Address:
    scheme, _, rest = url.strip().partition("://")
    scheme = scheme.lower()
    if go := _GO.fullmatch(rest):
        rest = f"{quote(go['user'], '')}:{quote(go['password'] or '', '')}@{go['host'] or ''}{go['rest']}"
    try:
        parts = urlsplit(f"//{rest}")
        port = parts.port or 3306
    except ValueError:
        raise SqlError(_MALFORMED) from None
    # An @ further on means that a character in the password ended the host early.
    if parts.fragment or "@" in parts.path or ("@" in parts.query and parts.username):
        raise SqlError(_MALFORMED)
    options = list(read_options(parts.query, _KNOWN, _ADVICE, plus_is_space=scheme == "jdbc:mysql"))
    for option in options:
        # time_zone sets the session's zone, where Node's timezone only converts values.
        if advice := _REFUSED.get("sqlmode" if option.name == "time_zone" else option.key):
            raise SqlError(f"The url's {option.name} is not supported. {advice}")
    given = {
        _FIELDS[option.key]: option.value for option in options if option.key in _FIELDS and option.value
    }
    if not (user := given.get("user") or unquote(parts.username or "")):
        raise SqlError(f"url names no user. {_MALFORMED}")
    # In Prisma's URLs, sslcert is the authority.
    if given.keys() & {"sslca", "sslcert", "sslkey"} == {"sslcert"} and "sslcert=" in parts.query:
        given["sslca"] = given.pop("sslcert")
    mode = _mode(options, given, mariadb_jdbc=scheme == "jdbc:mariadb")
    return Address(
        host=parts.hostname or "localhost",
        port=port,
        socket=given.get("socket") or (go["socket"] if go else None),
        user=user,
        password=given.get("password") or unquote(parts.password or ""),
        database=unquote(parts.path.strip("/")) or None,
        tls=Tls(mode, given.get("sslca"), given.get("sslcert"), given.get("sslkey")),
    )


def _mode(options: list[Option], given: dict[str, str], *, mariadb_jdbc: bool) -> str:
    """The strictest that any option asks for."""
    meanings = _TLS
    if mariadb_jdbc and not any(option.key == "trustservercertificate" for option in options):
        # Unlike MySQL's driver, MariaDB's checks the certificate.
        meanings = _TLS | {"usessl": _MODE_NAMES}
    asked = {
        mode: option.name
        for option in options
        if option.key in meanings and option.value and (mode := option.choice(meanings[option.key]))
    }
    mode = max(asked, key=_MODES.index, default="verify_identity" if "sslca" in given else "preferred")
    if "disabled" in asked:
        if mode not in ("disabled", "preferred"):
            raise SqlError(f"The url's {asked['disabled']} and {asked[mode]} disagree. Keep only ssl-mode.")
        return "disabled"
    # Whoever names an authority expects it to be checked, and whoever has a certificate, to show it.
    least = "verify_ca" if "sslca" in given else "required" if "sslcert" in given else "preferred"
    return max(mode, least, key=_MODES.index)
