"""Joins `regleta.openai` to the gateway: each agent's functions, and their calls down the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import anyio

from regleta.admin.direct_calls import Method, call_directly
from regleta.calls import Caller
from regleta.catalogue import Entry, View
from regleta.errors import CallFailed
from regleta.mounts.listing import Kind
from regleta.openai.forms import WrongArguments
from regleta.openai.function import Function
from regleta.openai.items import Request
from regleta.openai.toolbox import Json, Toolbox, run
from regleta.pipeline.steps import START_WAIT, Pipeline
from regleta.transports.messages import MAX_DEPTH, nests_too_deep


class Functions:
    request = staticmethod(Request.of)
    """Here, so that the routes need import nothing of the adapter until they are used."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Both last only as long as a view does, so the catalogue bounds them.
        self._toolboxes: WeakKeyDictionary[View, Toolbox] = WeakKeyDictionary()
        self._shared: WeakValueDictionary[tuple[str, int], Function] = WeakValueDictionary()

    def toolbox(self, caller: Caller) -> Toolbox:
        view = self._pipeline.view(caller)
        if view not in self._toolboxes:
            tools = list(map(view.definition, view.for_model.shown(Kind.TOOL)))
            self._toolboxes[view] = Toolbox(
                tools, has_resources=bool(_resources(view)), function=self._function
            )
        return self._toolboxes[view]

    async def answer(self, caller: Caller, request: Request) -> dict[str, Any]:
        if not self._is_mounted(caller, request.name):
            await self._pipeline.prepare(caller)
        return await self.toolbox(caller).answer(request, _CallerSource(self._pipeline, caller))

    def _is_mounted(self, caller: Caller, name: str) -> bool:
        """A call to a tool that the caller has already need not wait for their other servers."""
        return any(
            not it.section.mount.stands_in for it in self._pipeline.view(caller).find_mounted(Kind.TOOL, name)
        )

    def _function(self, name: str, tool: Json) -> Function:
        """The agents that have a tool share its conversion."""
        return self._shared.setdefault((name, id(tool)), Function(name, tool))


@dataclass
class _CallerSource:
    pipeline: Pipeline
    caller: Caller

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Json:
        # They came as text, so the limit on the request's body has not seen into them.
        if nests_too_deep(arguments):
            raise WrongArguments(f"They nest deeper than {MAX_DEPTH} levels.")
        return await self._call("tools/call", name, arguments)

    async def call_unlisted(self, request: Request) -> Json:
        """A bare name, a tool that search found, or one whose server is starting."""
        await self._wait_for_start(request.name)
        found = self.pipeline.view(self.caller).for_model.find(Kind.TOOL, request.name)
        # The pipeline refuses, counts and audits a name that is unknown, denied or ambiguous.
        tool = found[0].definition if len(found) == 1 else {"name": request.name}
        return await run(Function(request.name, tool), request, self)

    async def read_resource(self, uri: str) -> Json:
        return await self._call("resources/read", uri, {})

    async def list_resources(self) -> Sequence[Json]:
        return await self.pipeline.definitions(self.caller, _resources(self.pipeline.view(self.caller)))

    async def _call(self, method: Method, name: str, arguments: dict[str, Any]) -> Json:
        answer = await call_directly(self.pipeline, self.caller, method, name, arguments, "", by_model=True)
        if answer.error:
            raise CallFailed(answer.error.message, answer.error.code)
        if answer.result is None or answer.result.get("resultType") == "input_required":
            raise CallFailed("The server asked for more input, which a function call cannot give.")
        return answer.result

    async def _wait_for_start(self, tool: str) -> None:
        """The gateway would wait too, but too late: restoring the arguments takes the schema."""
        if mount := self.pipeline.starting_mount(self.caller, tool):
            with anyio.move_on_after(START_WAIT) as patience:
                await mount.settled()
            if patience.cancelled_caught:
                raise CallFailed(f"{mount.name} is still starting. Try again shortly.")


def _resources(view: View) -> list[Entry]:
    return [entry for kind in (Kind.TEMPLATE, Kind.RESOURCE) for entry in view.listed(kind)]
