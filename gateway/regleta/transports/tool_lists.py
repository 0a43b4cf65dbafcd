"""Answers `tools/list` from JSON that is written once for each tool.

The SDK checks and writes a whole page anew for every request. So it is given an empty page to send, and the
tools are put into that on its way out. The bytes stay the SDK's, which
tests/gateway/transports/test_tool_lists.py holds.
"""

import json
from collections.abc import Sequence

import pydantic_core
from mcp.types import methods
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta import sdk
from regleta.catalogue import Catalogue, Entry, View
from regleta.mounts.listing import Definition, Kind
from regleta.naming import RESERVED_MOUNT

MOST_BYTES = 32 * 2**20
"""For the tools, and as much again for the pages."""

_MOST_PAGES = 256
_SCOPE_KEY = "regleta.tools"
# Inside a string, such as the request's id, these quotes would be escaped.
_NO_TOOLS = b'"tools":[]'
_EMPTY_RESULT = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def with_cached_tools(app: ASGIApp) -> ASGIApp:
    """`app` is the SDK's, and answers in JSON."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        start: Message = {}

        async def fill_in(message: Message) -> None:
            nonlocal start
            if (tools := scope[_SCOPE_KEY]) is None:
                await send(message)
            elif message["type"] == "http.response.start":
                start = message
            else:
                body = message["body"].replace(_NO_TOOLS, tools, 1)
                MutableHeaders(scope=start)["content-length"] = str(len(body))
                await send(start)
                await send({**message, "body": body})

        scope[_SCOPE_KEY] = None
        try:
            await app(scope, receive, fill_in)
        finally:
            del scope[_SCOPE_KEY]

    return serve


class ToolCache:
    """Each view's latest pages, and the tools that they are joined from. Neither ever changes.

    Views share their definitions, so one that is new, or has lost its pages, writes no tool again.
    """

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self.size = 0
        self._most_bytes = most_bytes
        self._catalogue: Catalogue | None = None
        self._written: dict[str, dict[int, tuple[bytes, Definition]]] = {}
        """By version and `id`. The definition is held so that no other gets its id."""
        self._pages: dict[tuple[View, str, str], bytes] = {}
        """By view, version and first tool, oldest first."""

    def attach(
        self,
        request: Request | None,
        version: str,
        catalogue: Catalogue,
        view: View,
        entries: Sequence[Entry],
    ) -> bool:
        """Whether the answer to `request` will get these tools, in place of an empty list."""
        if request is None or _SCOPE_KEY not in request.scope or not entries:
            return False
        if catalogue is not self._catalogue:
            self._catalogue, self._written, self._pages, self.size = catalogue, {}, {}, 0
        if (page := self._pages.get(key := (view, version, entries[0].name))) is None:
            try:
                page = self._pages[key] = b'"tools":[%b]' % b",".join(self._json(version, view, entries))
            except ValueError:
                return False  # The SDK words the error.
            while len(self._pages) > _MOST_PAGES or sum(map(len, self._pages.values())) > self._most_bytes:
                del self._pages[next(iter(self._pages))]
        request.scope[_SCOPE_KEY] = page
        return True

    def _json(self, version: str, view: View, entries: Sequence[Entry]) -> list[bytes]:
        tools = list(map(view.definition, entries))
        known = self._written.setdefault(version, {})
        page = [found[0] if (found := known.get(id(tool))) else b"" for tool in tools]
        if all(page):
            return page
        missing = [place for place, text in enumerate(page) if not text]
        for place, text in zip(missing, _as_the_sdk(version, [tools[it] for it in missing]), strict=True):
            page[place] = text
            # The gateway's own tools are made for each view.
            if entries[place].mount != RESERVED_MOUNT:
                known[id(tools[place])] = text, tools[place]
                self.size += len(text)
        if self.size > self._most_bytes:
            self._written, self.size = {}, 0
        return page


def _as_the_sdk(version: str, tools: list[Definition]) -> list[bytes]:
    """Its two transports differ in how they write what is not ASCII."""
    modern = version in MODERN_PROTOCOL_VERSIONS
    result = {**_EMPTY_RESULT, "tools": tools if modern else list(map(sdk.for_older_clients, tools))}
    checked = methods.serialize_server_result(Kind.TOOL.list_method, version, result)["tools"]
    if not modern:
        return [pydantic_core.to_json(tool, inf_nan_mode="null") for tool in checked]
    plain = pydantic_core.to_jsonable_python(checked, inf_nan_mode="null")
    return [json.dumps(tool, separators=(",", ":")).encode() for tool in plain]
