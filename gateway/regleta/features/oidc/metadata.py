"""How an OAuth client learns whose tokens the gateway takes (RFC 9728)."""

import re

from regleta.settings.tables import OidcConfig
from regleta.system import is_loopback
from regleta.transports.http import PATHS

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
# A client discards a document about any URL but the one that it called, so each MCP path has its own.
_DOCUMENT_OF = {path: _WELL_KNOWN + ("" if path == "/" else path) for path in PATHS}
DOCUMENTS = frozenset(_DOCUMENT_OF.values())

# Neither lets through a character that could end a quoted string in a header.
_MCP_URL = re.compile(r"(https?://[\w.:\[\]/%~-]+)/mcp/?", re.ASCII)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?", re.ASCII)


def public_address(config: OidcConfig, host: str) -> str | None:
    """The gateway's URL as its clients know it, without /mcp. None if `host` is needed, and is not one."""
    if url := _MCP_URL.fullmatch(config.audience):
        return url[1]
    if name := _HOST.fullmatch(host):
        # A proxy hides the scheme, but OAuth allows only https between machines.
        return f"{'http' if is_loopback(name[1]) else 'https'}://{host}"
    return None


def document(config: OidcConfig, address: str, path: str) -> dict[str, object]:
    return {
        "resource": address + path.removeprefix(_WELL_KNOWN),
        "authorization_servers": [config.issuer],
        "bearer_methods_supported": ["header"],
    }


def document_url(config: OidcConfig, host: str, path: str) -> str | None:
    """Where the document about `path` is, if there is one."""
    address = public_address(config, host)
    return address + _DOCUMENT_OF[path] if address and path in _DOCUMENT_OF else None
