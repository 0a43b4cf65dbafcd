"""Serves `discovery = "search"`. The gateway's own tools are a mount, so they take the usual steps."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import islice
from textwrap import shorten
from typing import Any

import pydantic_core
from mcp import MCPError, types

from regleta import naming, sdk
from regleta.calls import Call, Grants, Next, Result, current_caller, tool_error
from regleta.catalogue import Entry, Section, View
from regleta.errors import CallFailed, quoted
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.tool_search.searcher import Searcher
from regleta.mounts.base import Mount
from regleta.mounts.listing import Definition, Kind, Listing
from regleta.pipeline.steps import Pipeline, delivery_of
from regleta.ranking import Embeddings
from regleta.runtime.registry import Registry
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig

SEARCH, CALL = "search_tools", "call_tool"
PUBLIC_SEARCH, PUBLIC_CALL = (naming.full_name(naming.RESERVED_MOUNT, own) for own in (SEARCH, CALL))
LONGEST_QUERY = 20_000
DEFAULT_LIMIT = 5
MOST_RESULTS = 50
MOST_NAMED_MOUNTS = 100
LONGEST_LABEL = 160


def definitions(
    mounts: Mapping[str, str | None], *, read_only: bool = False, by_meaning: bool = False
) -> list[Definition]:
    """`mounts` has each one's description, if any."""
    labels = [
        f"{name} ({shorten(about, LONGEST_LABEL, placeholder='…')})" if about else name
        for name, about in islice(mounts.items(), MOST_NAMED_MOUNTS)
    ]
    named = ", ".join(labels) + (" and more" if len(mounts) > MOST_NAMED_MOUNTS else "")
    found: dict[str, Any] = {"tools": {"type": "array", "items": {"type": "object"}}}
    if any(mounts.values()):
        found["mounts"] = {"type": "object", "description": "What these tools' mounts are for."}
    if by_meaning:
        found["note"] = {"type": "string", "description": "Why only words were matched, if so."}
    query = {
        "type": "string",
        "description": "One thing to do, in a few words, or a tool's exact name.",
        "maxLength": LONGEST_QUERY,
    }
    limit = {"type": "integer", "minimum": 1, "maximum": MOST_RESULTS, "default": DEFAULT_LIMIT}
    name = {"type": "string", "description": "The tool's name, as the search gave it."}
    arguments = {
        "type": "object",
        "description": "As the tool's inputSchema asks.",
        "additionalProperties": True,
    }
    search = {
        "name": SEARCH,
        "title": "Search tools",
        "description": (
            f"Find tools for a task, best first, then run one with {PUBLIC_CALL}. Search once for each step "
            "of the task. If nothing fits, try other words, or English. "
            + (f"There are tools from: {named}." if mounts else "There are no tools at present.")
        ),
        "inputSchema": _closed({"query": query, "limit": limit}, ["query"]),
        "outputSchema": _closed(found, ["tools"]),
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }
    call = {
        "name": CALL,
        "title": "Call a tool",
        "description": f"Run a tool that {PUBLIC_SEARCH} found, and get its result.",
        "inputSchema": _closed({"name": name, "arguments": arguments}, ["name", "arguments"]),
        "annotations": {"readOnlyHint": read_only, "destructiveHint": not read_only},
    }
    return [search, call]


def search_request(given: Mapping[str, Any]) -> tuple[str, int]:
    _refuse_others(given, PUBLIC_SEARCH, "query", "limit")
    query, limit = given.get("query"), given.get("limit")
    if not isinstance(query, str) or not query.strip():
        raise CallFailed("`query` must be text that says what the tool should do, such as 'read a file'.")
    if len(query) > LONGEST_QUERY:
        raise CallFailed(f"`query` is over {LONGEST_QUERY:,} characters. Search for one step at a time.")
    if limit is None:
        return query, DEFAULT_LIMIT
    if isinstance(limit, bool) or limit not in range(1, MOST_RESULTS + 1):
        raise CallFailed(f"`limit` must be a whole number from 1 to {MOST_RESULTS}.")
    return query, int(limit)


def call_request(given: Mapping[str, Any]) -> dict[str, Any]:
    """The params of the call that is meant."""
    _refuse_others(given, PUBLIC_CALL, "name", "arguments")
    name, arguments = given.get("name"), given.get("arguments")
    if not isinstance(name, str) or name in ("", PUBLIC_SEARCH, PUBLIC_CALL):
        raise CallFailed(f"`name` must be the name of a tool that {PUBLIC_SEARCH} found.")
    if not isinstance(arguments, dict | None):
        raise CallFailed("`arguments` must be an object of the tool's arguments, not text or a list.")
    return {"name": name, "arguments": arguments or {}}


def _closed(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _refuse_others(given: Mapping[str, Any], tool: str, first: str, second: str) -> None:
    if others := given.keys() - {first, second}:
        raise CallFailed(f"{tool} takes only `{first}` and `{second}`, not {quoted(min(others))}.")


class ToolSearch(Extension):
    def __init__(
        self,
        registry: Registry,
        pipeline: Pipeline,
        embeddings: Callable[[], Embeddings | None] = lambda: None,
        *,
        prepares: bool = False,
    ) -> None:
        """Unless it `prepares`, no vector is computed before the first search."""
        self._prepares = prepares
        self._pipeline = pipeline
        self._searcher = Searcher(embeddings)
        self._mount = _OwnTools(registry, self._searcher)

    def own_tools(self, view: View, grants: Grants) -> list[Entry]:
        if not grants.searches:
            return []
        sections = view.catalogue.sections.items()
        mounts = {
            name: section.listing.description
            for name, section in sections
            if any(view.for_model.part_of(section, Kind.TOOL))
        }
        read_only = all(part.read_only for part in grants.parts)
        tools = definitions(mounts, read_only=read_only, by_meaning=self._searcher.by_meaning)
        listing = Listing({**Listing().lists, Kind.TOOL: tools})
        if self._prepares:
            self._searcher.prepare(view)
        return Section(self._mount, listing, len(PUBLIC_SEARCH)).entries[Kind.TOOL]

    def steps(self, config: Config) -> Steps:
        yield Stage.REDIRECT, self._redirect

    async def stop(self, by: float) -> None:
        self._searcher.close()

    def _redirect(self, call: Call, next: Next) -> Awaitable[Result]:
        """A call that is passed on takes the other steps only as the real tool's."""
        if call.name == PUBLIC_CALL and call.mount == naming.RESERVED_MOUNT:
            with suppress(CallFailed):  # It is refused again further on, where it is counted and audited.
                return self._call_as_meant(call, call_request(call.arguments))
        return next(call)

    async def _call_as_meant(self, call: Call, meant: dict[str, Any]) -> Result:
        delivery = delivery_of(call)
        params, remark = {**delivery.params, **meant}, " ".join(delivery.remarks)
        try:
            return await self._pipeline.call(
                delivery.caller, call.method, params, delivery.peer, remark, by_model=True
            )
        except MCPError as error:
            if error.code != types.INVALID_PARAMS:
                raise
            # The request was sound. What is wrong is the model's choice of arguments, which it can correct.
            return tool_error(error.message)


class _OwnTools(Mount):
    """It is in no catalogue and is never started: only the views of agents that search lead to it."""

    def __init__(self, registry: Registry, searcher: Searcher) -> None:
        super().__init__(naming.RESERVED_MOUNT, MountConfig(plugin=naming.RESERVED_MOUNT), registry)
        self._registry = registry
        self._searcher = searcher

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        arguments = params.get("arguments") or {}
        if params["name"] == CALL:
            call_request(arguments)
        query, limit = search_request(arguments)
        view = self._registry.view(current_caller()).for_model
        found, note = await self._searcher.search(view, query, limit)
        tools = [it if peer.modern else sdk.for_older_clients(it) for it in map(view.definition, found)]
        answer: dict[str, Any] = {"tools": tools}
        if mounts := {it.mount: about for it in found if (about := it.section.listing.description)}:
            answer["mounts"] = mounts
        if note:
            answer["note"] = note
        text = pydantic_core.to_json(answer).decode()
        return {"content": [{"type": "text", "text": text}], "structuredContent": answer}

    async def _serve(self) -> None:
        """There is no server to start."""

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        raise MCPError(types.METHOD_NOT_FOUND, "What it lists depends on the agent.")
