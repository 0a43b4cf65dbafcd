"""A caller that takes tasks, on a gateway in this process. The conformance suite covers the wire."""

import asyncio

from mcp import types

from regleta.calls import acting_as
from regleta.sdk import Peer
from tests.support.jobs import TASKS

VERSION = "2026-07-28"
DECLARED = {"extensions": {TASKS: {}}}


class TaskClient:
    def __init__(self, gateway, agent):
        self._gateway, self._caller = gateway, gateway.agents.named(agent)

    async def call(self, tool, declared=DECLARED, **arguments):
        meta = {types.PROTOCOL_VERSION_META_KEY: VERSION, types.CLIENT_CAPABILITIES_META_KEY: declared}
        params = {"name": tool, "arguments": arguments, "_meta": meta}
        with acting_as(self._caller):
            return await self._gateway.pipeline.call(self._caller, "tools/call", params, _peer(declared))

    async def start(self, tool, **arguments):
        created = await self.call(tool, **arguments)
        assert created.get("resultType") == "task", created
        return created["taskId"]

    async def ask(self, method, task_id, **more):
        params = {"taskId": task_id, **more}
        for extension in self._gateway.extensions:
            if answer := await extension.answer(self._caller, f"tasks/{method}", params, _peer()):
                return answer
        raise AssertionError("No extension answers it.")

    async def settled(self, task_id):
        async with asyncio.timeout(30):
            while (task := await self.ask("get", task_id))["status"] == "working":
                await asyncio.sleep(0.01)
        return task

    async def run(self, mount, **state):
        """Of a task that goes into this state."""
        return await self.settled(await self.start(f"{mount}_scripted", state=state))


def _peer(declared=DECLARED):
    return Peer(VERSION, None, types.ClientCapabilities(**declared))
