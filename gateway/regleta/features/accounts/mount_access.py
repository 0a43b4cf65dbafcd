"""How a person's token reaches their server, in headers or the environment, and goes no further."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeVar

import httpx2

from regleta.errors import RegletaError
from regleta.masking import Secrets
from regleta.settings import MountConfig
from regleta.upstream.http_client import HttpClient, Response
from regleta.upstream.transport import Headers, Refused

PLACEHOLDER = "{token}"

_SCOPES = re.compile(rb'\bscope="?([\w:./ -]{1,200})')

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

    def mask_outgoing_now(self, data: T) -> T:
        return self._shared.mask_outgoing_now(super().mask_outgoing_now(data))

    def mask_known(self, text: str) -> str:
        return self._shared.mask_known(super().mask_known(text))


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
        self._is_pasted = config.account == "token"
        self._token_of = token_of
        self._secrets = secrets
        self._http = http
        self._last_token = ""

    async def request(self, method: str, url: httpx2.URL, headers: Headers, body: bytes = b"") -> Response:
        token = await self._token()
        response = await self._send(token, method, url, headers, body)
        # Some servers refuse a session's optional stream, or its end, whatever the token.
        optional = method != "POST" and "mcp-protocol-version" in headers
        if response.status != 401 or optional:
            return response
        await response.aclose()
        return await self._send(await self._token(refused=token), method, url, headers, body)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _send(
        self, token: str, method: str, url: httpx2.URL, headers: Headers, body: bytes
    ) -> Response:
        response = await self._http.request(method, url, {**headers, **_filled(self._templates, token)}, body)
        if response.status in (401, 403):
            response.advice = self._advice(response.headers.get(b"www-authenticate", b""))
        return response

    def _advice(self, challenge: bytes) -> str:
        """For the person, who cannot mend the mount's settings."""
        if b"insufficient_scope" not in challenge:
            return (
                "Your account there may not do this. Ask that server's admin, or connect another at /account."
            )
        scopes = _SCOPES.search(challenge)
        lacks = f"Your account lacks a scope{f' (it needs {scopes[1].decode()})' if scopes else ''}."
        if self._is_pasted:
            return f"{lacks} Make a token that has it, and connect that at /account."
        return f"{lacks} Grant it by connecting again at /account, or have an admin add it to oauth.scopes."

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
