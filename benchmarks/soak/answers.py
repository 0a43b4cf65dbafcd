"""Whether an answer is the right one for its request, under any edition that may have served it."""

import json
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from benchmarks.soak.config import MOUNTS, TOOLS
from benchmarks.soak.requests import Kind, Request

# To a new request, and to one that was under way.
_BEHIND = ("has missed a change to its config", "stopped being valid during the request")


class Ending(StrEnum):
    OK = "ok"
    DENIED = "denied"
    LIMITED = "limited"
    HUNG_UP = "hung up"
    MOUNT_AWAY = "mount away"
    REPLICA_AWAY = "replica away"
    BEHIND = "behind"
    CUT_OFF = "cut off"
    UNEXPLAINED = "unexplained"
    WRONG = "wrong"


def judge(request: Request, body: str, editions: Sequence[int]) -> Ending:
    """`MOUNT_AWAY` is only what the answer claims. The caller sees whether it is so."""
    try:
        return _judge(request, body, editions)
    except (ValueError, LookupError, TypeError):
        return Ending.WRONG


def _judge(request: Request, body: str, editions: Sequence[int]) -> Ending:
    if _may_be_behind(request, editions) and any(words in body for words in _BEHIND):
        return Ending.BEHIND
    if request.kind is Kind.OPENAI:
        item = json.loads(body)
        if item["call_id"] != request.mark:
            return Ending.WRONG
        return _judge_text(request, item["output"], editions, failed=item["output"].startswith("Error"))

    events = [line.removeprefix("data:") for line in body.splitlines() if line.startswith("data:")]
    *notifications, answer = map(json.loads, events or [body])
    progress = [notification["params"] for notification in notifications]
    steps = [
        {"progressToken": request.id, "progress": step, "total": 3, "message": request.mark}
        for step in ((1, 2, 3) if request.kind is Kind.PROGRESS else ())
    ]
    if answer["id"] != request.id or progress != steps[: len(progress)]:
        return Ending.WRONG
    if "error" in answer:
        return _judge_text(request, answer["error"]["message"], editions, failed=True)
    result = answer["result"]
    if request.kind is Kind.LIST:
        return _judge_list(request, result["tools"], editions)
    [content] = result["contents" if request.kind is Kind.READ else "content"]
    ending = _judge_text(request, content["text"], editions, failed=result.get("isError", False))
    return Ending.WRONG if ending is Ending.OK and progress != steps else ending


def _may_be_behind(request: Request, editions: Sequence[int]) -> bool:
    """A replica that is slow to follow a reload refuses the agents that lose something by it."""
    return request.agent.changes and len(editions) > 1


def _judge_list(request: Request, tools: Any, editions: Sequence[int]) -> Ending:
    def visible(edition: int) -> list[str]:
        pairs = [(mount, tool) for mount in MOUNTS for tool in TOOLS]
        return sorted("_".join(pair) for pair in pairs if request.agent.may_use(*pair, edition))

    if not tools and _may_be_behind(request, editions):
        return Ending.BEHIND
    return Ending.OK if sorted(tool["name"] for tool in tools) in map(visible, editions) else Ending.WRONG


def _judge_text(request: Request, text: str, editions: Sequence[int], *, failed: bool) -> Ending:
    agent, mount = request.agent, request.mount
    allowing = [edition for edition in editions if agent.may_use(mount, request.tool, edition)]
    if not failed:
        # A server outside the gateway is not told who calls, and the HTTP server is never changed.
        caller = agent.name if mount == "plugin" else "anonymous"
        right = [f"{mount} {0 if mount == 'http' else each} to {caller}: {request.mark}" for each in allowing]
        return Ending.OK if text in right else Ending.WRONG
    if "Rate limit reached" in text:
        held = f"{agent.name} may make {agent.calls_per_second} calls" in text and agent.is_held_back
        return Ending.LIMITED if held else Ending.WRONG
    if "Unknown " in text and (len(allowing) < len(editions) or _may_be_behind(request, editions)):
        return Ending.DENIED
    if allowing and f"The mount {mount!r}" in text:
        return Ending.MOUNT_AWAY
    return Ending.UNEXPLAINED
