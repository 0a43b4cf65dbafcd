"""The sessions of older clients over HTTP: real ones if `legacy_sessions` is on, and otherwise just an id."""

import secrets
from typing import Any
from urllib.parse import quote

import anyio
from mcp.server import Server
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from regleta.calls import current_caller
from regleta.transports.messages import MAX_BYTES

_LONGEST_CLIENT = 200


class Sessions:
    def __init__(self, server: Server[Any]) -> None:
        self.manager = StreamableHTTPSessionManager(server, max_request_body_size=MAX_BYTES)
        self._streams: set[anyio.Event] = set()

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK lets only the user who opened a session use it. That keeps it at its mounts too.
        caller = current_caller()
        owner = repr((caller.identity, caller.mounts and sorted(caller.mounts)))
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=owner, scopes=[]))
        await self.manager.handle_request(scope, receive, send)

    async def serve_until_closed(self, scope: Scope, receive: Receive, send: Send) -> None:
        closed = anyio.Event()
        unfinished = False

        async def tracked(message: Message) -> None:
            nonlocal unfinished
            unfinished = message["type"] == "http.response.start" or message.get("more_body", False)
            await send(message)

        async def serve() -> None:
            await self.serve(scope, receive, tracked)
            closed.set()

        self._streams.add(closed)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(serve)
                await closed.wait()
                tasks.cancel_scope.cancel()
        finally:
            self._streams.discard(closed)
        if unfinished:
            await send({"type": "http.response.body"})

    def close_streams(self) -> None:
        for closed in self._streams:
            closed.set()


def new_session_id(initialize: dict[str, Any]) -> bytes:
    """An older client names itself only here, so its id carries the name to whichever process serves it."""
    match initialize:
        case {"params": {"clientInfo": {"name": str(name), "version": str(version)}}}:
            client = quote(f"{name} {version}".strip()[:_LONGEST_CLIENT], safe="", errors="replace")
            return f"{secrets.token_hex(16)}.{client}".encode()
    return secrets.token_hex(16).encode()


async def with_session_id(session_id: bytes, send: Send, message: Message) -> None:
    if message["type"] == "http.response.start" and message["status"] == 200:
        session = (b"mcp-session-id", session_id)
        message = {**message, "headers": [*message["headers"], session]}
    await send(message)
