"""How a person's token reaches their server, in headers or the environment, and goes no further."""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

import httpx2

from regleta.errors import RegletaError
from regleta.masking import Secrets
from regleta.settings import MountConfig
from regleta.upstream.http_client import HttpClient, Response
from regleta.upstream.transport import Headers, Refused

PLACEHOLDER = "{token}"

T = TypeVar("T")


class Credentials(Protocol):
    async def token(
        self, identity: str, mount: str, config: MountConfig, *, refused: str | None = None
    ) -> str | None: ...

    def on_change(self, listener: Callable[[str, str], None]) -> Callable[[], None]: ...

    def connected(self, identity: str, mount: str) -> bool: ...

    def problem(self, identity: str, mount: str) -> str | None: ...


class TokenSource(Protocol):
    async def __call__(self, *, refused: str | None = None) -> str | None: ...


class OwnSecrets(Secrets):
    """One person's tokens. Among the gateway's, a pasted word would be masked in everyone's results."""

    def __init__(self, tokens: Iterable[str], shared: Secrets) -> None:
        super().__init__(tokens)
        self._shared = shared

    async def mask_outgoing(self, data: T) -> T:
        return await self._shared.mask_outgoing(await super().mask_outgoing(data))


def config_for(config: MountConfig, token: str) -> MountConfig:
    """What one person's server runs with. Here `oauth` names the client that people connect through."""
    return config.model_copy(update={"env": {**config.env, **_filled(config.env, token)}, "oauth": None})


class WithToken(HttpClient):
    """Sends a person's current token with each request, and tries one more after a 401."""

    def __init__(
        self, config: MountConfig, token_of: TokenSource, secrets: Secrets, http: HttpClient
    ) -> None:
        self.url = http.url
        named = {name.lower(): value for name, value in config.headers.items() if PLACEHOLDER in value}
        self._templates = named or {"authorization": f"Bearer {PLACEHOLDER}"}
        self._token_of = token_of
        self._secrets = secrets
        self._http = http
        self._last_token = ""

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        token = await self._token()
        response = await self._http.request(method, url, {**headers, **_filled(self._templates, token)}, body)
        # Some servers refuse a session's optional stream, or its end, whatever the token.
        optional = method != "POST" and "mcp-protocol-version" in headers
        if response.status != 401 or optional:
            return response
        await response.aclose()
        token = await self._token(refused=token)
        return await self._http.request(method, url, {**headers, **_filled(self._templates, token)}, body)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _token(self, refused: str | None = None) -> str:
        try:
            token = await self._token_of(refused=refused)
        except RegletaError as error:
            raise Refused(str(error)) from None
        if token is None:
            raise Refused("It refused your account." if refused else "Your account is not connected.")
        if token != self._last_token:
            self._last_token = token
            self._secrets.add([token])
        return token


def _filled(values: Mapping[str, str], token: str) -> dict[str, str]:
    return {name: value.replace(PLACEHOLDER, token) for name, value in values.items() if PLACEHOLDER in value}
