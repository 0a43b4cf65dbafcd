"""An MCP client of the gateway: of one in this process, or of a running one at `--url`."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

from regleta import __version__, naming
from regleta.app.gateway import Gateway
from regleta.calls import Caller, Result
from regleta.cli.local import START_WAIT, local_gateway
from regleta.cli.options import checked_url
from regleta.errors import RegletaError, reason, sole
from regleta.masking import Secrets
from regleta.mounts.listing import Definition, Kind, read_list

# The gateway sends a keep-alive every 15 s, and has its own timeouts.
_CLIENT = types.Implementation(name="regleta", version=__version__)
_SILENCE = 120
_SEARCH_TOOL = naming.full_name(naming.RESERVED_MOUNT, "search_tools")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    config: Path | None
    agent: str | None
    url: str | None
    key: str | None
    on_start: Callable[[Gateway, Caller], None] | None = None
    """Is given a gateway in this process once it has started, and the caller."""
    groups: Sequence[str] = ()


@asynccontextmanager
async def connect(target: Target, needed: tuple[Kind, str] | None = None) -> AsyncIterator[Client]:
    """In this process, only the mount that has `needed` is started, where its name tells which."""
    opening: AbstractAsyncContextManager[Client]
    opening = _remote(target.url, target) if target.url else _local(target, needed)
    try:
        async with opening as client:
            yield client
    except* MCPError as errors:
        raise RegletaError(str(sole(errors))) from None


async def list_all(client: Client, kind: Kind) -> list[Definition]:
    lister = {
        Kind.TOOL: client.list_tools,
        Kind.PROMPT: client.list_prompts,
        Kind.RESOURCE: client.list_resources,
        Kind.TEMPLATE: client.list_resource_templates,
    }[kind]

    async def page(_: str, params: dict[str, str]) -> Result:
        return as_on_the_wire(await lister(cursor=params.get("cursor")))

    return await read_list("gateway", kind, page)


async def find_tool(client: Client, name: str, *, may_search: bool) -> Definition | None:
    """The one tool with this public or bare name. An agent that is not listed its tools must search."""
    tools = await list_all(client, Kind.TOOL)
    if (listed := _named(tools, name)) or not may_search:
        return listed
    if all(tool["name"] != _SEARCH_TOOL for tool in tools):
        return None
    # Exact names come first, and a second shows that a bare one is ambiguous.
    found = as_on_the_wire(await client.call_tool(_SEARCH_TOOL, {"query": name, "limit": 2}))
    if found.get("isError"):
        raise RegletaError(found["content"][0]["text"])
    # An answer past `max_result` has no structured content.
    return _named(found.get("structuredContent", {}).get("tools", []), name)


def as_on_the_wire(result: BaseModel) -> Result:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def _named(tools: list[Definition], name: str) -> Definition | None:
    public = [tool for tool in tools if tool["name"] == name]
    meant = public or [tool for tool in tools if tool["name"].partition("_")[2] == name]
    return meant[0] if len(meant) == 1 else None


@asynccontextmanager
async def _local(target: Target, needed: tuple[Kind, str] | None) -> AsyncIterator[Client]:
    async with local_gateway(target.config) as gateway:
        caller = gateway.agents.named(target.agent or "admin", target.groups)
        server = gateway.handlers().server(caller)
        if not (needed and await _start_owner(gateway, caller, *needed)):
            await gateway.start(wait=START_WAIT)
            for name, state in gateway.registry.statuses():
                if state == "starting":
                    logger.warning("Mount %s is left out: it has not started in %d s.", name, START_WAIT)
        if not needed:
            await gateway.registry.prepare(caller)
        if target.on_start:
            target.on_start(gateway, caller)
        async with Client(server, cache=None, client_info=_CLIENT) as client:
            yield client


async def _start_owner(gateway: Gateway, caller: Caller, kind: Kind, name: str) -> bool:
    """Start the mount that a public name points to, and say whether it has that name."""
    mount = naming.apparent_mount(name, is_uri=kind.is_uri)
    await gateway.start(only=[mount])
    if mount in gateway.registry.personal:
        await gateway.registry.prepare(caller)
    matches = gateway.registry.view(caller).find_mounted(kind, name)
    return any(
        entry.name == name and (not kind.is_uri or entry.section.has_uri(entry.own_name)) for entry in matches
    )


@asynccontextmanager
async def _remote(url: str, target: Target) -> AsyncIterator[Client]:
    if target.agent:
        raise RegletaError("--agent does not go with --url: there, --key says who you are.")
    shown = Secrets().mask(checked_url(url))

    async def explain_refusal(response: httpx2.Response) -> None:
        if response.status_code in (401, 403, 421):
            hint = " Pass --key, or set REGLETA_KEY." if response.status_code == 401 else ""
            raise RegletaError(f"{shown} answered {response.status_code} {response.reason_phrase}.{hint}")

    headers = {"Authorization": f"Bearer {target.key}"} if target.key else {}
    try:
        async with (
            httpx2.AsyncClient(
                headers=headers, timeout=_SILENCE, event_hooks={"response": [explain_refusal]}
            ) as http,
            Client(
                streamable_http_client(url, http_client=http, max_sse_event_size=None),
                cache=None,
                client_info=_CLIENT,
            ) as client,
        ):
            yield client
    except* (httpx2.HTTPError, httpx2.InvalidURL) as errors:
        raise RegletaError(f"Cannot reach {shown}: {reason(errors)}") from None
