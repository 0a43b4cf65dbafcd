"""From a `mysql://` URL to where and how to connect. No message repeats the URL, which holds a password."""

import ssl
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, unquote, urlsplit

from regleta_sql.domain.errors import SqlError

_MALFORMED = (
    "url should look like mysql://user:password@host:3306/database. "
    "In a password, write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
)
_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
# What hosting services and other drivers call the same modes.
_MODE_ALIASES = {
    "disable": "disabled",
    "false": "disabled",
    "prefer": "preferred",
    "require": "required",
    "true": "verify_identity",
    "verify_full": "verify_identity",
}
_OPTIONS = ("ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "socket", "charset")
_OPTION_ALIASES = {"ssl": "ssl_mode", "sslmode": "ssl_mode", "unix_socket": "socket"}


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
    try:
        parts = urlsplit(url.strip())
        port = parts.port or 3306
    except ValueError:
        raise SqlError(_MALFORMED) from None
    # An @ further on means that a character in the password ended the host early.
    if parts.fragment or "@" in parts.path + parts.query or not parts.username:
        raise SqlError(_MALFORMED)
    options = _options(parts.query)
    return Address(
        host=parts.hostname or "localhost",
        port=port,
        socket=options.get("socket"),
        user=unquote(parts.username),
        password=unquote(parts.password or ""),
        database=unquote(parts.path.strip("/")) or None,
        tls=Tls(_mode(options), options.get("ssl_ca"), options.get("ssl_cert"), options.get("ssl_key")),
    )


def _options(query: str) -> dict[str, str]:
    options = {}
    for written, value in parse_qsl(query):
        name = written.lower().replace("-", "_")
        name = _OPTION_ALIASES.get(name, name)
        if name not in _OPTIONS:
            raise SqlError(
                f"url has the unknown option {written!r}. "
                "The options are ssl-mode, ssl-ca, ssl-cert, ssl-key and socket."
            )
        options[name] = value
    return options


def _mode(options: dict[str, str]) -> str:
    implied = (
        "verify_identity" if "ssl_ca" in options else "required" if "ssl_cert" in options else "preferred"
    )
    mode = options.get("ssl_mode", implied).lower().replace("-", "_")
    mode = _MODE_ALIASES.get(mode, mode)
    if mode not in _MODES:
        raise SqlError(f"The url's ssl-mode must be one of {', '.join(_MODES)}.")
    # Whoever names an authority expects it to be checked.
    return "verify_ca" if "ssl_ca" in options and mode in ("preferred", "required") else mode
