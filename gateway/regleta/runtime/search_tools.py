"""The two tools that stand in for all others when an agent has `discovery = "search"`: what they take."""

from collections.abc import Mapping, Sequence
from typing import Any

from regleta import naming
from regleta.errors import CallFailed, quoted
from regleta.mounts.offer import Definition

SEARCH, CALL = "search_tools", "call_tool"
PUBLIC_SEARCH, PUBLIC_CALL = (naming.full_name(naming.RESERVED_MOUNT, own) for own in (SEARCH, CALL))
LONGEST_QUERY = 20_000
DEFAULT_LIMIT = 5
MOST_RESULTS = 50
MOST_NAMED_MOUNTS = 100


def definitions(mounts: Sequence[str]) -> list[Definition]:
    named = ", ".join(mounts[:MOST_NAMED_MOUNTS]) + (" and more" if len(mounts) > MOST_NAMED_MOUNTS else "")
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
        "outputSchema": _closed({"tools": {"type": "array", "items": {"type": "object"}}}, ["tools"]),
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }
    call = {
        "name": CALL,
        "title": "Call a tool",
        "description": f"Run a tool that {PUBLIC_SEARCH} found, and get its result.",
        "inputSchema": _closed({"name": name, "arguments": arguments}, ["name", "arguments"]),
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
