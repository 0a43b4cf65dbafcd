"""Where an API is."""

import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from regleta_openapi.domain.errors import SpecError

Origin = tuple[str, str, int]

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_PORTS = {"http": 80, "https": 443}


def origin_of(url: str) -> Origin | None:
    """None for anything but a web address."""
    try:
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def written(origin: Origin) -> str:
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
