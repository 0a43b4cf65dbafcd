"""A call with no MCP client behind it, such as an admin's test call, sent down the same pipeline."""

import logging
import time
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from mcp import MCPError, types
from mcp.types.version import LATEST_MODERN_VERSION
from starlette.types import Receive

from regleta.calls import Call, Caller, Outcome, Result, acting_as
from regleta.pipeline.steps import Pipeline, delivery_of
from regleta.sdk import Peer

Method = Literal["tools/call", "resources/read", "prompts/get"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    code: int
    message: str


@dataclass(frozen=True)
class Trial:
    """The MCP result, or else the protocol error, that the agent would have got, and its outcome."""

    result: Result | None
    error: Problem | None
    duration_ms: float
    outcome: Outcome


async def call_directly(
    pipeline: Pipeline,
    caller: Caller,
    method: Method,
    name: str,
    arguments: dict[str, Any],
    remark: str,
    *,
    by_model: bool = False,
) -> Trial:
    params: dict[str, Any] = (
        {"uri": name} if method == "resources/read" else {"name": name, "arguments": arguments}
    )
    # It declares no capabilities, as nobody is there to answer a server's questions.
    params["_meta"] = {
        types.PROTOCOL_VERSION_META_KEY: LATEST_MODERN_VERSION,
        types.CLIENT_CAPABILITIES_META_KEY: {},
    }
    peer = Peer(LATEST_MODERN_VERSION, capabilities=types.ClientCapabilities())
    result, problem, began = None, None, time.perf_counter()
    started: list[Call] = []
    try:
        with acting_as(caller):
            result = await pipeline.call(
                caller, method, params, peer, remark, by_model=by_model, on_start=started.append
            )
    except MCPError as error:
        problem = Problem(error.code, error.message)
    except Exception:
        logger.exception("The call of %.200s failed.", name)
        problem = Problem(types.INTERNAL_ERROR, "Internal server error")
    duration_ms = round((time.perf_counter() - began) * 1000, 3)
    summary = delivery_of(started[0]).summary if started else None
    return Trial(result, problem, duration_ms, summary.outcome if summary else "error")


async def cancel_on_hang_up(receive: Receive, scope: anyio.CancelScope) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    scope.cancel()
