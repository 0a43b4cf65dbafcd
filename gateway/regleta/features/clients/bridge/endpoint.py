"""HTTP to the shared gateway, and what its failures mean."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx2
import pydantic_core

from regleta import __version__
from regleta.errors import DENIED, UNAVAILABLE, CallFailed, ConfigError, reason
from regleta.system import is_loopback

SESSION_HEADER = "mcp-session-id"

# Twice what a mount may send, since the gateway adds to it.
_LARGEST_MB = 256
# The gateway sends a keep-alive every 15 s, and has its own timeouts.
_TIMEOUT = httpx2.Timeout(120, connect=10)
# Less than a proxy's usual 5 s: a request that meets a closing connection cannot be repeated.
_KEEP_ALIVE = 4
_KEY_HINT = " The bridge takes its key from --key, from REGLETA_KEY, or from the config with --agent."


@dataclass(frozen=True)
class Message:
    """What a message says, and the bytes that it came in, which are what is passed on."""

    fields: dict[str, Any]
    raw: bytes

    @classmethod
    def of(cls, **fields: Any) -> "Message":
        fields = {"jsonrpc": "2.0", **fields}
        return cls(fields, pydantic_core.to_json(fields))

    @property
    def method(self) -> str | None:
        return self.fields.get("method")

    @property
    def params(self) -> dict[str, Any]:
        return self.fields.get("params") or {}


Deliver = Callable[[Message], Awaitable[None]]


class NoStream(CallFailed):
    """The gateway keeps no sessions, so it has nothing to send between requests."""


class SessionExpired(CallFailed):
    """The gateway does not know the session, so it did not run the request."""


class Endpoint:
    def __init__(self, url: str, key: str | None) -> None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigError("The key has characters that an HTTP header cannot hold.")
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise ConfigError(f"--url is not a valid URL: {error}.") from None
        # Only the host is ever named, since a URL's path or query may be a secret.
        self._name = f"the gateway at {self._url.netloc.decode()}"
        self.http = httpx2.AsyncClient(
            headers={
                "accept": "application/json, text/event-stream",
                "content-type": "application/json",
                "user-agent": f"regleta/{__version__}",
                **({"authorization": f"Bearer {key}"} if key else {}),
            },
            timeout=_TIMEOUT,
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=32, keepalive_expiry=_KEEP_ALIVE
            ),
            trust_env=not is_loopback(self._url.host),  # A proxy could not reach this machine.
        )

    async def request(
        self, request: Message, headers: Mapping[str, str], deliver: Deliver
    ) -> tuple[Message, str | None]:
        """The answer, and the session that it names. What comes before the answer goes to `deliver`."""
        async with self._open("POST", headers, request.raw) as response:
            answer = await self._read(response, deliver)
        if answer is None:
            raise CallFailed(f"No answer came from {self._name}. The request may have run.")
        if answer.fields.get("id") is None:  # It was refused before its id was read.
            answer = Message.of(**answer.fields | {"id": request.fields["id"]})
        return answer, response.headers.get(SESSION_HEADER)

    async def send(self, verb: str, headers: Mapping[str, str], body: bytes | None, deliver: Deliver) -> None:
        """An HTTP request to which no answer is due."""
        async with self._open(verb, headers, body) as response:
            await self._read(response, deliver)

    @asynccontextmanager
    async def _open(
        self, verb: str, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[httpx2.Response]:
        try:
            async with self.http.stream(verb, self._url, headers=headers, content=body) as response:
                if response.status_code == 404 and SESSION_HEADER in headers:
                    raise SessionExpired(f"The session with {self._name} has ended.")
                if response.status_code == 405 and verb == "GET":
                    raise NoStream(f"There is no stream at {self._name}.")
                yield response
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise CallFailed(
                f"Cannot connect to {self._name} ({reason(error)}), so nothing was sent. Is it running?"
            ) from None
        except httpx2.HTTPError as error:
            raise CallFailed(
                f"The connection to {self._name} broke ({reason(error)}). The request may have run."
            ) from None

    async def _read(self, response: httpx2.Response, deliver: Deliver) -> Message | None:
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            return await self._read_body(response)
        answer = None
        # Read to the end, since only then can the connection serve the next request.
        try:
            async for event in httpx2.EventSource(response, max_event_size=_LARGEST_MB * 2**20):
                if (message := _decode(event.data.encode())) and message.method:
                    await deliver(message)
                elif message:
                    answer = message
        except httpx2.HTTPError:
            if answer is None:
                raise
        return answer

    async def _read_body(self, response: httpx2.Response) -> Message | None:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _LARGEST_MB * 2**20:
                raise CallFailed(f"The answer of {self._name} is larger than {_LARGEST_MB} MB.")
        status = response.status_code
        if (message := _decode(bytes(body))) or (response.is_success and not body):
            return message
        why = "That is not MCP: check --url." if status < 400 or status in (404, 405) else ""
        with suppress(ValueError, LookupError, TypeError):
            why = why or str(pydantic_core.from_json(body)["error"]["message"])
        text = f"HTTP {status} {response.reason_phrase} from {self._name}. {why}".rstrip()
        raise CallFailed(text + _KEY_HINT * (status == 401), DENIED if status in (401, 403) else UNAVAILABLE)


def _decode(raw: bytes) -> Message | None:
    with suppress(ValueError):
        fields = pydantic_core.from_json(raw)
        if isinstance(fields, dict) and fields.get("jsonrpc") == "2.0":
            return Message(fields, raw)
    return None
