"""Both ends of the pipeline: a request becomes a `Call`, and a `Call` a request to its mount."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp import MCPError, types
from mcp.shared.exceptions import NoBackChannelError

from regleta.calls import Agent, Call, Next, Result
from regleta.catalogue import Entry, View
from regleta.catalogue.links import with_public_links
from regleta.mounts.offer import Kind
from regleta.pipeline.results import valid_result
from regleta.sdk import Params, Peer

_KINDS = {"tools/call": Kind.TOOL, "prompts/get": Kind.PROMPT, "resources/read": Kind.RESOURCE}
COMPLETE = "completion/complete"


@dataclass(slots=True)
class Delivery:
    """What the gateway's own steps know about a call."""

    view: View
    kind: Kind
    matches: Sequence[Entry]
    """What the name means to this agent. Past the policy step there is exactly one."""
    params: Params
    peer: Peer
    remarks: list[str] = field(default_factory=list)
    """What the steps add to the call's row in the audit."""


def delivery_of(call: Call) -> Delivery:
    delivery: Delivery = call._delivery
    return delivery


def new_call(agent: Agent, view: View, method: str, params: Params, peer: Peer, remark: str = "") -> Call:
    if method == COMPLETE:
        target, arguments = params["ref"], params["argument"]
        kind = Kind.PROMPT if target["type"] == "ref/prompt" else Kind.TEMPLATE
    else:
        target, arguments = params, params.get("arguments") or {}
        kind = _KINDS[method]
    name = target[_name_field(kind)]
    matches = view.find(kind, name)
    if kind is Kind.TEMPLATE and not matches:
        matches = view.find(Kind.RESOURCE, name)
    mount, name = (matches[0].mount, matches[0].name) if len(matches) == 1 else ("", name)
    delivery = Delivery(view, kind, matches, params, peer, [remark] if remark else [])
    return Call(agent, method, mount, name, arguments, _delivery=delivery)


async def deliver(call: Call) -> Result:
    delivery = delivery_of(call)
    entry = delivery.matches[0]
    try:
        result = await entry.section.mount.request(
            call.method, _own_params(call, entry), delivery.peer, call.agent.name
        )
    except MCPError as error:
        # The gateway declares completions for all of its mounts, also for those that have none.
        if call.method == COMPLETE and error.code == types.METHOD_NOT_FOUND:
            return {"completion": {"values": []}}
        if entry.kind is Kind.RESOURCE and not isinstance(error, NoBackChannelError):
            raise _with_public_uri(error, entry, delivery.view) from error
        raise
    result = valid_result(call, result, delivery.peer)
    if (
        isinstance(meta := result.get("_meta"), dict)
        and meta.pop(types.SERVER_INFO_META_KEY, None)
        and not meta
    ):
        del result["_meta"]
    return with_public_links(result, entry.section.public_link)


async def check_middleware(call: Call, next: Next) -> Result:
    return valid_result(call, await next(call), delivery_of(call).peer, from_middleware=True)


def _with_public_uri(error: MCPError, entry: Entry, view: View) -> MCPError:
    data = error.data
    if isinstance(data, dict) and data.get("uri") == entry.own_name:
        data = data | {"uri": entry.name}
    hint = "" if entry.section.offers_uri(entry.own_name) else view.suggestion(Kind.RESOURCE, entry.name)
    return MCPError(error.code, f"{error.message.rstrip('.')}.{hint}" if hint else error.message, data)


def _own_params(call: Call, entry: Entry) -> dict[str, Any]:
    params = dict(delivery_of(call).params)
    own_name = {_name_field(entry.kind): entry.own_name}
    if call.method == COMPLETE:
        return params | {"ref": params["ref"] | own_name, "argument": dict(call.arguments)}
    if call.arguments or params.get("arguments"):
        params["arguments"] = dict(call.arguments)
    return params | own_name


def _name_field(kind: Kind) -> str:
    return "uri" if kind.is_uri else "name"
