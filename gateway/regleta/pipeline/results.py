"""Makes what a mount or a middleware answers into valid MCP of the caller's version, or into an error.

The SDK cannot be left to do it: to 2026-07-28 it sends an invalid result as an empty success.
"""

import logging
from typing import Any

from mcp import types
from pydantic import BaseModel, ValidationError

from regleta import sdk
from regleta.calls import Call, Result
from regleta.errors import CallFailed, quoted
from regleta.mounts.listing import APPS_EXTENSION

_BLOCKS: dict[str, type[BaseModel]] = {
    "text": types.TextContent,
    "image": types.ImageContent,
    "audio": types.AudioContent,
    "resource": types.EmbeddedResource,
    "resource_link": types.ResourceLink,
}
_MOST_FAULTS = 5
# Each costs a validation of its own, during which no other call is served.
_MOST_BLOCKS_TO_REPAIR = 1000
_MOST_COMPLETIONS = 100

logger = logging.getLogger(__name__)


def conformed_result(call: Call, result: object, peer: sdk.Peer, *, from_middleware: bool) -> Result:
    """A tool's result keeps its valid parts and says what it lost. Any other is whole or raises."""
    source = "A middleware in front of the mount" if from_middleware else "The mount"
    complaint = f"{source} {call.mount!r} gave a result that is not valid MCP."
    faults: list[str] = []
    try:
        valid = _conformed(call.method, result, peer, faults)
    except ValueError as error:
        fault = sdk.first_problem(error)
        logger.warning("%.200s: %s %s", call.name, complaint, fault)
        effect = " The call may have had its effect." if call.method == "tools/call" else ""
        raise CallFailed(f"{complaint} {fault}{effect}", types.INTERNAL_ERROR) from None
    if faults:
        more = f" And {len(faults) - _MOST_FAULTS} more." if len(faults) > _MOST_FAULTS else ""
        note = f"{complaint} The gateway left out: {' '.join(faults[:_MOST_FAULTS])}{more}"
        logger.warning("%.200s: %s", call.name, note)
        if not valid["content"] and valid.get("structuredContent") is None:
            valid["isError"] = True
        valid["content"].append({"type": "text", "text": note})
    return valid


def _conformed(method: str, result: object, peer: sdk.Peer, faults: list[str]) -> Result:
    if not isinstance(result, dict):
        raise ValueError(f"It is of the type {type(result).__name__}, and not an object.")
    kind = result.get("resultType")
    if kind not in (None, "complete"):
        return _unfinished(method, kind, result, peer)
    if method == "tools/call":
        return _tool_result(result, peer, faults)
    if method == "resources/read":
        ttl = result.get("ttlMs")
        # Never public: a shared cache would serve it to agents that may not read it.
        result = result | {"cacheScope": "private", "ttlMs": max(ttl, 0) if type(ttl) is int else 0}
    completion: Any = result.get("completion")
    values = completion.get("values") if isinstance(completion, dict) else None
    if isinstance(values, list) and len(values) > _MOST_COMPLETIONS:
        result = result | {"completion": completion | {"values": values[:_MOST_COMPLETIONS], "hasMore": True}}
    return sdk.complete_result(method, peer.version, result)


def _unfinished(method: str, kind: object, result: Result, peer: sdk.Peer) -> Result:
    if kind == "input_required":
        sdk.check_input_required(result)
        if peer.modern and method != "completion/complete":
            return result
    # An extension may define other types, for a client that has declared it.
    extensions = set((peer.capabilities and peer.capabilities.extensions) or ()) - {APPS_EXTENSION}
    if peer.modern and extensions and isinstance(kind, str) and kind != "input_required":
        return result
    raise ValueError(f"resultType: {quoted(str(kind))} is not one that this caller can take.")


def _tool_result(result: Result, peer: sdk.Peer, faults: list[str]) -> Result:
    result = dict(result)
    structured = result.get("structuredContent")
    if structured is not None and not (peer.modern or isinstance(structured, dict)):
        result["structuredContent"] = {"result": structured}
    if result.get("content") is None and structured is not None:
        result["content"] = []
    try:
        valid = sdk.complete_result("tools/call", peer.version, result)
    except ValidationError:
        valid = sdk.complete_result("tools/call", peer.version, _valid_parts(result, faults))
    if peer.modern and structured is None and "structuredContent" in result:
        valid["structuredContent"] = None  # An output schema may allow it.
    return valid


def _valid_parts(result: Result, faults: list[str]) -> Result:
    content = result.get("content")
    if not isinstance(content, list):
        if result.get("structuredContent") is None:
            fields = quoted(", ".join(map(str, result)))
            raise ValueError(f"content: It must be a list of blocks. The result's fields are {fields}.")
        faults.append("content: It must be a list of blocks.")
        content = []
    if len(content) > _MOST_BLOCKS_TO_REPAIR:
        return result
    blocks = (_valid_block(block, f"content.{index}", faults) for index, block in enumerate(content))
    parts = result | {"content": list(filter(None, blocks))}
    if not isinstance(parts.get("_meta"), dict | None):
        faults.append("_meta: It must be an object.")
        del parts["_meta"]
    if not isinstance(parts.get("isError"), bool | None):
        faults.append("isError: It must be true or false, so the call counts as failed.")
        parts["isError"] = True
    return parts


def _valid_block(block: Any, location: str, faults: list[str]) -> Result | None:
    """Less any optional field that is wrong, or None if it cannot do without one that is."""
    if not isinstance(block, dict) or (model := _BLOCKS.get(str(block.get("type")))) is None:
        faults.append(f"{location}: It must be an object whose type is one of {', '.join(_BLOCKS)}.")
        return None
    try:
        model.model_validate(block, by_name=False)
    except ValidationError as error:
        wrong = {problem["loc"][0] for problem in error.errors()}
        if any(it.is_required() and (it.alias or name) in wrong for name, it in model.model_fields.items()):
            faults.append(f"{location}, for its {sdk.first_problem(error)}")
            return None
        faults.append(f"{location}.{sdk.first_problem(error)}")
        return {name: value for name, value in block.items() if name not in wrong}
    return block
