"""`[oidc]`: callers who bring an issuer's token, and how an OAuth client learns of that issuer (RFC 9728)."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import request_response
from starlette.types import ASGIApp

from regleta.auth.authentication import InvalidToken, Login, UnknownAgent
from regleta.calls import Caller, Person
from regleta.errors import quoted
from regleta.extensions import Extension
from regleta.features.oidc.claims import why_refused
from regleta.masking import is_jwt
from regleta.settings import Settings
from regleta.settings.tables import OidcConfig
from regleta.system import is_loopback
from regleta.tasks import PeriodicTask
from regleta.transports.http import refusal
from regleta.transports.paths import WELL_KNOWN, is_endpoint, is_metadata, metadata_path

if TYPE_CHECKING:
    from regleta.features.oidc.tokens import Tokens

# Neither lets through a character that could end a quoted string in a header.
_MCP_URL = re.compile(r"(https?://[\w.:\[\]/%~-]+)/mcp/?", re.ASCII)
_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?", re.ASCII)


class Oidc(Extension):
    def __init__(
        self, settings: Callable[[], Settings], vouched_for: Callable[[Person], Caller | None]
    ) -> None:
        """Both answer for the config that is in force."""
        self._settings = settings
        self._vouched_for = vouched_for
        self._tokens: Tokens | None = None
        self._refreshing = PeriodicTask("refresh the issuer's keys", [self._keep_fresh])

    def start(self) -> None:
        self._refreshing.start()

    async def stop(self, by: float) -> None:
        self._refreshing.abandon()

    async def identify(self, token: str) -> Login | None:
        if (config := self._settings().oidc) is None or not is_jwt(token):
            return None
        if (tokens := self._tokens_in_force()) is None:
            from regleta.features.oidc.tokens import Tokens  # PyJWT is slow to import.

            tokens = self._tokens = Tokens(config)
        verified = await tokens.verify(token)
        if tokens is not self._tokens_in_force():
            raise InvalidToken("The [oidc] table changed while the token was checked.")
        if caller := self._vouched_for(verified.person):
            return Login(
                caller if verified.mounts is None else caller._replace(mounts=verified.mounts),
                token_holds=lambda: tokens is self._tokens_in_force() and tokens.still_holds(verified),
                delegated=verified.mounts is not None,
            )
        raise UnknownAgent(why_refused(config, verified.person))

    def challenge(self, host: str, path: str, *, had_token: bool) -> Iterable[str]:
        if config := self._advertised():
            if had_token:
                yield 'error="invalid_token"'
            if is_endpoint(path) and (address := _public_address(config, self._settings().public_url, host)):
                yield f'resource_metadata="{address}{metadata_path(path)}"'
                if config.scopes:
                    yield f'scope="{" ".join(config.scopes)}"'

    def keyless_route(self, path: str) -> ASGIApp | None:
        if is_metadata(path) and (config := self._advertised()):
            return request_response(partial(_metadata, config, self._settings().public_url))
        return None

    def _advertised(self) -> OidcConfig | None:
        """With a `client_id`, clients are sent to the gateway's own sign-in, and not to the issuer."""
        config = self._settings().oidc
        return None if config is None or config.client_id else config

    async def _keep_fresh(self) -> None:
        if tokens := self._tokens_in_force():
            tokens.issuer.keep_fresh()

    def _tokens_in_force(self) -> "Tokens | None":
        """What is known of keys and tokens outlives a reload, unless that changes `[oidc]`."""
        config = self._settings().oidc
        if self._tokens and self._tokens.config is not config and self._tokens.config != config:
            self._tokens = None
        return self._tokens


async def _metadata(config: OidcConfig, public_url: str | None, request: Request) -> JSONResponse:
    host = request.headers.get("host", "").lower()
    if request.method not in ("GET", "HEAD"):
        return refusal(405, "Read this document with GET.", {"Allow": "GET, HEAD"})
    if (address := _public_address(config, public_url, host)) is None:
        return refusal(400, f"The Host {quoted(host)} is not a host's name.")
    return JSONResponse(
        {
            "resource": address + request.scope["path"].removeprefix(WELL_KNOWN),
            "authorization_servers": [config.issuer],
            "bearer_methods_supported": ["header"],
        }
        | ({"scopes_supported": config.scopes} if config.scopes else {})
    )


def _public_address(config: OidcConfig, public_url: str | None, host: str) -> str | None:
    """The gateway's URL as its clients know it, without /mcp. None if `host` is needed, and is not one."""
    if public_url:
        return public_url
    if url := _MCP_URL.fullmatch(config.audience or ""):
        return url[1]
    if name := _HOST.fullmatch(host):
        # A proxy hides the scheme, but OAuth allows only https between machines.
        return f"{'http' if is_loopback(name[1]) else 'https'}://{host}"
    return None
