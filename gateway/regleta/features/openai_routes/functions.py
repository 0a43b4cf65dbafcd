"""Joins `regleta.openai` to the gateway: each agent's functions, and their calls down the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import anyio

from regleta.calls import Agent
from regleta.catalogue import View
from regleta.errors import CallFailed
from regleta.mounts.listing import Kind
from regleta.openai.forms import WrongArguments
from regleta.openai.function import Function
from regleta.openai.items import Request
from regleta.openai.toolbox import Json, Toolbox, run
from regleta.runtime.gateway import START_WAIT, Gateway
from regleta.runtime.trials import Method, run_trial
from regleta.transports.messages import MAX_DEPTH, nests_too_deep


class Functions:
    request = staticmethod(Request.of)
    """Here, so that the routes need import nothing of the adapter until they are used."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # Both last only as long as a view does, so the catalogue bounds them.
        self._toolboxes: WeakKeyDictionary[View, Toolbox] = WeakKeyDictionary()
        self._shared: WeakValueDictionary[tuple[str, int], Function] = WeakValueDictionary()

    def toolbox(self, agent: Agent) -> Toolbox:
        view = self._gateway.view(agent)
        if view not in self._toolboxes:
            tools = self._gateway.tool_definitions(agent)
            self._toolboxes[view] = Toolbox(
                tools, has_resources=bool(_resources(view)), function=self._function
            )
        return self._toolboxes[view]

    async def answer(self, agent: Agent, request: Request) -> dict[str, Any]:
        return await self.toolbox(agent).answer(request, _AgentSource(self._gateway, agent))

    def _function(self, name: str, tool: Json) -> Function:
        """The agents that have a tool share its conversion."""
        return self._shared.setdefault((name, id(tool)), Function(name, tool))


@dataclass
class _AgentSource:
    gateway: Gateway
    agent: Agent

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Json:
        # They came as text, so the limit on the request's body has not seen into them.
        if nests_too_deep(arguments):
            raise WrongArguments(f"They nest deeper than {MAX_DEPTH} levels.")
        return await self._call("tools/call", name, arguments)

    async def call_unlisted(self, request: Request) -> Json:
        """A bare name, a tool that search found, or one whose server is starting."""
        await self._wait_for_start(request.name)
        found = self.gateway.view(self.agent).for_model.find(Kind.TOOL, request.name)
        # The pipeline refuses, counts and audits a name that is unknown, denied or ambiguous.
        tool = found[0].definition if len(found) == 1 else {"name": request.name}
        return await run(Function(request.name, tool), request, self)

    async def read_resource(self, uri: str) -> Json:
        return await self._call("resources/read", uri, {})

    async def list_resources(self) -> Sequence[Json]:
        return _resources(self.gateway.view(self.agent))

    async def _call(self, method: Method, name: str, arguments: dict[str, Any]) -> Json:
        trial = await run_trial(self.gateway, self.agent, method, name, arguments, "", by_model=True)
        if trial.error:
            raise CallFailed(trial.error.message, trial.error.code)
        if trial.result is None or trial.result.get("resultType") == "input_required":
            raise CallFailed("The server asked for more input, which a function call cannot give.")
        return trial.result

    async def _wait_for_start(self, tool: str) -> None:
        """The gateway would wait too, but too late: restoring the arguments takes the schema."""
        if mount := self.gateway.starting_mount(self.agent, tool):
            with anyio.move_on_after(START_WAIT) as patience:
                await mount.settled()
            if patience.cancelled_caught:
                raise CallFailed(f"{mount.name} is still starting. Try again shortly.")


def _resources(view: View) -> list[Json]:
    return [entry.definition for kind in (Kind.TEMPLATE, Kind.RESOURCE) for entry in view.listed(kind)]
