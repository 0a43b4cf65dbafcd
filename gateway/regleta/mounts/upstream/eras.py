"""What differs between the protocol's eras, for a caller of one and a server of the other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_REQUEST, methods
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION
from pydantic import ValidationError

from regleta.calls import Result
from regleta.errors import quoted
from regleta.mounts.offer import Definition, Kind
from regleta.mounts.upstream.conversation import why_not_ask
from regleta.sdk import Params, Peer, check_input_required, for_older_clients

MAX_ROUNDS = 20
POLL_PAUSE = 0.25

logger = logging.getLogger(__name__)


async def answer_rounds(
    result: Result, params: Params, peer: Peer, send: Callable[[Params], Awaitable[Result]]
) -> Result:
    """An older caller knows no `input_required`, so ask it each question and call again on its behalf."""
    rounds = 0
    while result.get("resultType") == "input_required":
        try:
            check_input_required(result)
        except ValueError:
            break  # The pipeline refuses it, and names the mount.
        # Only questions count. A server that just asks to be called again has until its mount's timeout.
        if result.get("inputRequests") and (rounds := rounds + 1) > MAX_ROUNDS:
            raise MCPError(
                INTERNAL_ERROR, f"The server asked for input more than {MAX_ROUNDS} times in one call."
            )
        answers = {}
        for key, question in (result.get("inputRequests") or {}).items():
            method, asked = question["method"], question.get("params") or {}
            if problem := why_not_ask(peer, method, asked):
                raise MCPError(INVALID_REQUEST, problem)
            if asked.get("mode") == "url":
                asked = {"elicitationId": key} | asked
            answers[key] = await peer.send_raw_request(method, asked)
        if not answers:
            await asyncio.sleep(POLL_PAUSE)  # The server only asks to be called again.
        again = {"inputResponses": answers or None, "requestState": result.get("requestState")}
        result = await send({**params, **{key: value for key, value in again.items() if value is not None}})
    return result


def with_object_output(result: Result, tool: Definition) -> Result:
    """The counterpart, for a result, of what `for_older_clients` does to the tool's output schema."""
    if "structuredContent" not in result or result.get("isError") or for_older_clients(tool) is tool:
        return result
    if result["structuredContent"] is None and "null" not in tool["outputSchema"].get("type", "null"):
        return result  # Here it stands for no output.
    return result | {"structuredContent": {"result": result["structuredContent"]}}


def listable(mount: str, kind: Kind, page: Result) -> Result:
    """A page without the definitions that would make the SDK refuse every mount's list."""
    items = page.get(kind.list_field)
    kept = []
    for item in items if isinstance(items, list) else ():
        if kind is Kind.TOOL and isinstance(item, dict):
            schema = item.get("inputSchema") or {}
            if isinstance(schema, dict) and "type" not in schema:
                item = item | {"inputSchema": {"type": "object"} | schema}
        if problem := _problem(kind, item):
            name = item.get(kind.id_field) if isinstance(item, dict) else None
            logger.warning(
                "Mount %s: the %s %s is left out. %s", mount, kind.noun, quoted(str(name)), problem
            )
        else:
            kept.append(item)
    cursor = page.get("nextCursor")
    return {kind.list_field: kept, "nextCursor": cursor if isinstance(cursor, str) else None}


def _problem(kind: Kind, item: Any) -> str | None:
    newer = {kind.list_field: [item], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    try:
        methods.validate_server_result(kind.list_method, LATEST_MODERN_VERSION, newer)
        older = {kind.list_field: [for_older_clients(item) if kind is Kind.TOOL else item]}
        methods.validate_server_result(kind.list_method, LATEST_HANDSHAKE_VERSION, older)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg']}."
    return None
