"""Serves `discovery = "search"`. The gateway's own tools are a mount, so their calls take the one road."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pydantic_core
from mcp import MCPError, types

from regleta import naming, sdk
from regleta.calls import Call, Next, Result, tool_error
from regleta.catalogue import Entry, Section, View
from regleta.errors import CallFailed
from regleta.mounts.base import Mount
from regleta.mounts.offer import Kind, Offer
from regleta.pipeline.delivery import delivery_of
from regleta.runtime import search_tools
from regleta.sdk import Params, Peer
from regleta.settings import MountConfig

if TYPE_CHECKING:
    from regleta.catalogue.search import Finder
    from regleta.runtime.gateway import Gateway


class Discovery(Mount):
    """It is in no catalogue and is never started: only the views of agents that search lead to it."""

    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(naming.RESERVED_MOUNT, MountConfig(plugin=naming.RESERVED_MOUNT), gateway)
        self._gateway = gateway
        # One thread, so searches need no lock, and those that wait for an index hold up nothing else.
        self._thread = ThreadPoolExecutor(1, "regleta-search")

    def tools_for(self, view: View) -> list[Entry]:
        sections = view.catalogue.sections.items()
        mounts = [name for name, section in sections if any(view.for_model.part_of(section, Kind.TOOL))]
        offer = Offer({**Offer().lists, Kind.TOOL: search_tools.definitions(mounts)})
        return Section(self, offer, len(search_tools.PUBLIC_SEARCH)).entries[Kind.TOOL]

    async def serve(self, call: Call, pipeline: Next) -> Result:
        """A call that is passed on enters the pipeline only as the real tool's."""
        if call.name != search_tools.PUBLIC_CALL:
            return await pipeline(call)
        try:
            meant = search_tools.call_request(call.arguments)
        except CallFailed:
            return await pipeline(call)  # To be refused again there, where it is counted and audited.
        delivery = delivery_of(call)
        params, remark = {**delivery.params, **meant}, " ".join(delivery.remarks)
        try:
            return await self._gateway.call(
                call.agent, call.method, params, delivery.peer, remark, by_model=True
            )
        except MCPError as error:
            if error.code != types.INVALID_PARAMS:
                raise
            # The request was sound. What is wrong is the model's choice of arguments, which it can correct.
            return tool_error(error.message)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _request(self, method: str, params: Params, peer: Peer, agent: str) -> Result:
        arguments = params.get("arguments") or {}
        if params["name"] == search_tools.CALL:
            search_tools.call_request(arguments)
        query, limit = search_tools.search_request(arguments)
        view = self._gateway.view(self._gateway.directory.now(agent)).for_model
        found = await asyncio.get_running_loop().run_in_executor(
            self._thread, lambda: self._finder.search(view, query, limit)
        )
        tools = [it.definition if peer.modern else sdk.for_older_clients(it.definition) for it in found]
        text = pydantic_core.to_json({"tools": tools}).decode()
        return {"content": [{"type": "text", "text": text}], "structuredContent": {"tools": tools}}

    @cached_property
    def _finder(self) -> "Finder":
        from regleta.catalogue.search import Finder

        return Finder()

    async def _serve(self) -> None:
        """There is no server to start."""

    async def _own_request(self, method: str, params: dict[str, Any]) -> Result:
        raise MCPError(types.METHOD_NOT_FOUND, "What it lists depends on the agent.")
