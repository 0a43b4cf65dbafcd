"""HTTP as the rest of the plugin sees it: addresses, headers, answers, and the two ways to fail."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from urllib.parse import urljoin, urlsplit

Origin = tuple[str, str, int]

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_PORTS = {"http": 80, "https": 443}

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
_RESERVED = re.compile(
    r"accept|accept-encoding|authorization|connection|content-(length|type)|cookie|expect|forwarded|host"
    r"|proxy-.*|te|trailer|transfer-encoding|upgrade|x-forwarded-.*|x-(original|rewrite)-ur[il]"
    r"|x-(http-)?method(-override)?"
)


# The SDK cannot send much deeper values.
_DEEPEST = 100


class SpecError(Exception):
    """The spec, or one operation of it, cannot be used."""


class CallError(Exception):
    """A request cannot be made, or brought no usable answer."""


def origin_of(url: str) -> Origin | None:
    """None for anything but a web address."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def origin_text(origin: Origin) -> str:
    scheme, host, port = origin
    host = f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}" if port == _PORTS[scheme] else f"{scheme}://{host}:{port}"


def shown(url: str) -> str:
    """`url` without the parts that may hold a password or a token."""
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


def checked_base(url: str) -> str:
    if origin_of(url) is None or shown(url) != url:
        raise SpecError(
            "base_url must be an http:// or https:// address with no user or query. "
            "Credentials go in `headers`."
        )
    return url.rstrip("/")


def first_server(servers: Any, spec_url: str) -> str:
    """The address of the first usable entry in `servers`, with its variables at their defaults."""
    for server in servers or [{"url": "/"}]:
        url = server["url"]
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable.get("default", f"{{{name}}}")))
        url = shown(urljoin(spec_url, url))
        if origin_of(url) and not PLACEHOLDER.search(url):
            return url.rstrip("/")
    raise SpecError("Its `servers` give no whole http:// or https:// address. Set base_url.")


def header_key(name: str) -> str:
    # CGI and WSGI servers cannot tell an underscore from a hyphen.
    return name.lower().replace("_", "-")


def is_reserved(name: str) -> bool:
    """These say who calls, where a request goes, what its method is or how it is framed."""
    return bool(_RESERVED.fullmatch(header_key(name)))


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    reason: str
    headers: Mapping[str, str]
    """With names in lower case."""
    content: bytes
    charset: str
    method: str
    """Of the last request, as a 303 leads to a GET."""
    redirected: bool

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        try:
            return self.content.decode(self.charset, errors="replace").removeprefix("\ufeff")
        except (LookupError, UnicodeError):
            raise CallError(
                f"The API answered HTTP {self.status}, but its charset {self.charset!r} is not one for text."
            ) from None

    @property
    def status_line(self) -> str:
        return f"HTTP {self.status} {self.reason}".strip()


def structured(text: str) -> dict[str, Any] | None:
    """JSON text as an object, or None where that cannot be done."""
    try:
        value = json.loads(text, parse_float=_exact, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError):
        return None
    level = [value]
    for _ in range(_DEEPEST):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [inner for each in holders for inner in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return value if isinstance(value, dict) else {"result": value}
    return None


def _exact(digits: str) -> float | str:
    """A decimal that a float would round stays text."""
    number = float(digits)
    return number if Decimal(digits) in (Decimal(repr(number)), Decimal(f"{number:.17g}")) else digits
