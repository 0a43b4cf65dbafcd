"""Whether an answer is the right one for its request, under any edition that may have served it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

from benchmarks.soak.config import CODERS, MOUNTS, PEOPLE, SERVERS, TOOLS
from benchmarks.soak.requests import Kind, Request
from benchmarks.subjects.echo_plugin import CARD, PADDING, padded

# To a new request, and to one that was under way.
_BEHIND = ("has missed a change to its config", "stopped being valid during the request")
_IN_PLACE_OF_TOOLS = ("regleta_call_tool", "regleta_run_code", "regleta_search_tools")


class Ending(StrEnum):
    OK = "ok"
    DENIED = "denied"
    RULED_OUT = "ruled out"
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


def rest_of(request: Request, body: str) -> Request:
    """The request that reads on from a right first part."""
    result = _messages(body)[-1]["result"]
    kept, first_part = result["_meta"]["regleta/result"], result["content"][0]["text"]
    return replace(request, kind=Kind.REST, mark=kept["id"], first_part=first_part)


def _messages(body: str) -> list[Any]:
    events = [line.removeprefix("data:") for line in body.splitlines() if line.startswith("data:")]
    return list(map(json.loads, events or [body]))


def _judge(request: Request, body: str, editions: Sequence[int]) -> Ending:
    if _may_be_behind(request, editions) and any(words in body for words in _BEHIND):
        return Ending.BEHIND
    if request.kind is Kind.OPENAI:
        item = json.loads(body)
        if item["call_id"] != request.mark:
            return Ending.WRONG
        return _judge_text(request, item["output"], editions, failed=item["output"].startswith("Error"))

    *notifications, answer = _messages(body)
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
    failed = result.get("isError", False)
    content, *notices = result["contents" if request.kind is Kind.READ else "content"]
    text = content["text"]
    if len(notices) != (request.kind in (Kind.LONG, Kind.REST) and not failed):
        return Ending.WRONG
    if request.kind is Kind.CARD and request.agent in PEOPLE and CARD in body:
        return Ending.WRONG
    if request.kind is Kind.LONG and not failed:
        text = rest_of(request, body).first_part.rstrip(PADDING)
    if request.kind is Kind.SCRIPT and not failed:
        text = json.loads(text)["result"]
    ending = _judge_text(request, text, editions, failed=failed)
    return Ending.WRONG if ending is Ending.OK and progress != steps else ending


def _may_be_behind(request: Request, editions: Sequence[int]) -> bool:
    """A replica that is slow to follow a reload refuses the agents that lose something by it."""
    return request.agent.changes and len(editions) > 1


def _judge_list(request: Request, tools: Any, editions: Sequence[int]) -> Ending:
    def visible(edition: int) -> list[str]:
        pairs = [(mount, tool) for mount in MOUNTS for tool in TOOLS]
        names = ["_".join(pair) for pair in pairs if request.may_use(*pair, edition)]
        if request.agent in CODERS:
            names = list(_IN_PLACE_OF_TOOLS)
        return sorted([*names, "regleta_read_result"] if request.agent in PEOPLE else names)

    if not tools and _may_be_behind(request, editions):
        return Ending.BEHIND
    return Ending.OK if sorted(tool["name"] for tool in tools) in map(visible, editions) else Ending.WRONG


def _judge_text(request: Request, text: str, editions: Sequence[int], *, failed: bool) -> Ending:
    agent, mount = request.agent, request.mount
    allowing = [edition for edition in editions if request.may_use(mount, request.tool, edition)]
    if not failed:
        right = [] if request.kind is Kind.RULE else [_right_text(request, each) for each in allowing]
        return Ending.OK if text in right else Ending.WRONG
    if request.kind is Kind.RULE and allowing and "is not allowed with these arguments" in text:
        return Ending.RULED_OUT
    if "Rate limit reached" in text:
        held = f"{agent.name} may make {agent.calls_per_second} calls" in text and agent.is_held_back
        return Ending.LIMITED if held else Ending.WRONG
    if "Unknown " in text and (len(allowing) < len(editions) or _may_be_behind(request, editions)):
        return Ending.DENIED
    if allowing and f"The mount {mount!r}" in text:
        return Ending.MOUNT_AWAY
    return Ending.UNEXPLAINED


def _right_text(request: Request, edition: int) -> str:
    agent, mount = request.agent, request.mount
    if request.kind is Kind.REST:
        return padded(request.first_part.rstrip(PADDING)).removeprefix(request.first_part)
    # A server outside the gateway knows a caller only by their own token, and a reload changes two mounts.
    caller = agent.name if mount in ("plugin", "own") else "anonymous"
    text = f"{SERVERS[mount]} {edition if mount in ('plugin', 'stdio') else 0} to {caller}: {request.mark}"
    endings = {
        Kind.FIXED: f" by {agent.name}",
        Kind.CARD: f" with {'[redacted: cards]' if agent in PEOPLE else CARD}",
        Kind.SCRIPT: "/echo",
    }
    return text + endings.get(request.kind, "")
