"""Translation between a caller and a server that speak different protocol versions."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp import MCPError
from mcp.types import INTERNAL_ERROR, INVALID_REQUEST

from regleta.calls import Result
from regleta.mounts.listing import Definition
from regleta.sdk import Params, Peer, check_input_required, for_older_clients

MAX_ROUNDS = 20
POLL_PAUSE = 0.25


def why_not_ask(peer: Peer, method: str, params: Params) -> str | None:
    if not (peer.modern or peer.can_send_request):
        return (
            f"The caller cannot be sent {method}: it has no session. "
            "Set legacy_sessions = true on the gateway and connect with a session, or use stdio."
        )
    feature = method.partition("/")[0]
    declared = getattr(peer.capabilities, feature, None)
    if declared is None or (params.get("mode") == "url" and getattr(declared, "url", None) is None):
        return f"The caller's client does not support this kind of {feature}."
    return None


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
