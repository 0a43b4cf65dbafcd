"""The steps that let a call through only to the one thing that its agent may use, with its own arguments."""

from collections.abc import Awaitable

from mcp import MCPError
from mcp.types import INVALID_PARAMS

from regleta import naming
from regleta.calls import Call, Next, Result
from regleta.errors import quoted
from regleta.mounts.arguments import refuse_undeclared
from regleta.mounts.offer import Kind
from regleta.pipeline.delivery import Delivery, delivery_of

_LONGEST_ECHOED_URI = 8192


async def enforce_policy(call: Call, next: Next) -> Result:
    delivery = delivery_of(call)
    if len(delivery.matches) == 1:
        return await next(call)
    data = {"uri": call.name[:_LONGEST_ECHOED_URI]} if delivery.kind.is_uri else None
    raise MCPError(INVALID_PARAMS, _refusal(call.name, delivery), data)


def check_arguments(call: Call, next: Next) -> Awaitable[Result]:
    """Only for plugins: an external server judges its own arguments."""
    entry = delivery_of(call).matches[0]
    if entry.kind is Kind.TOOL and entry.section.mount.config.plugin and call.mount != naming.RESERVED_MOUNT:
        refuse_undeclared(call.arguments, entry.definition["inputSchema"])
    return next(call)


def _refusal(name: str, delivery: Delivery) -> str:
    """Built from the agent's view alone, so that it cannot tell what is hidden from what is absent."""
    noun = delivery.kind.noun
    if delivery.matches:
        choices = ", ".join(quoted(entry.name) for entry in delivery.matches)
        return f"Several mounts have the {noun} {quoted(name)}. Use one of: {choices}."
    unknown = f"Unknown {noun} {quoted(name)}."
    view = delivery.view
    mount = naming.apparent_mount(name, is_uri=delivery.kind.is_uri)
    section = view.catalogue.sections.get(mount)
    if section and section.mount.state != "ready" and view.permissions.allows_mount(mount):
        return f"{unknown} The mount {mount!r} is not ready: its state is {section.mount.state}."
    return unknown + view.suggestion(delivery.kind, name)
