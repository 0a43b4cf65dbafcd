"""The agent loop: ask the model, run the tools that it calls, and ask again."""

import asyncio
from collections.abc import Mapping
from typing import Any

from mcp import Client

from regleta.cli.connection import find_tool
from regleta.errors import RegletaError, quoted
from regleta.features.chat.step import Item, ModelApi, ToolCall
from regleta.features.chat.terminal import Screen
from regleta.features.tool_search.tools import PUBLIC_CALL, PUBLIC_SEARCH, call_request
from regleta.openai import FunctionTools

_MOST_AT_ONCE = 16


class Conversation:
    def __init__(self, client: Client, api: ModelApi, screen: Screen, max_steps: int, *, yes: bool) -> None:
        """With `yes`, no call needs the person's consent."""
        self._client = client
        self._api = api
        self._screen = screen
        self._max_steps = max_steps
        self._before_call = None if yes else self._require_consent
        self._history: list[Item] = []
        self._reported: set[str] = set()
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    async def ask(self, question: str) -> None:
        """Only whole steps join the history, so that after a failure no call there lacks its output."""
        tools = await self._list_tools()
        history = [*self._history, {"role": "user", "content": question}]
        for number in range(1, self._max_steps + 1):
            with self._screen.answering() as show:
                step = await self._api.step(self._client.instructions, history, tools.definitions, show)
            if step.calls and number == self._max_steps:
                break  # The model would never learn what these calls had done.
            async with asyncio.TaskGroup() as group:
                outputs = [group.create_task(self._run(tools, call)) for call in step.calls]
            self._history = history = [*history, *step.items, *(output.result() for output in outputs)]
            if not step.calls:
                if not self._screen.has_answered:
                    raise RegletaError("The model's answer was empty.")
                return
        raise RegletaError(f"The model had no answer by step {self._max_steps}. --max-steps allows more.")

    async def _list_tools(self) -> FunctionTools:
        """Anew for each question, as mounts come and go."""
        tools = await FunctionTools.from_client(self._client, self._api.name, before_call=self._before_call)
        for name, why in tools.not_strict.items():
            if name not in self._reported:
                self._reported.add(name)
                self._screen.note(f"{name} is not strict: {why}")
        return tools

    async def _run(self, tools: FunctionTools, call: ToolCall) -> Item:
        async with self._slots:
            await self._screen.trace("->", call.name, call.arguments)
            answer = await tools.call(call.item)
        output = answer.get("output", answer.get("content"))
        await self._screen.trace("<-", call.name, output if isinstance(output, str) else "[with media]")
        return answer

    async def _require_consent(self, tool: Mapping[str, Any], arguments: dict[str, Any]) -> None:
        if tool["name"] == PUBLIC_CALL:
            meant = call_request(arguments)
            name, arguments = meant["name"], meant["arguments"]
            if not (found := await find_tool(self._client, name, may_search=True)):
                raise RegletaError(f"Unknown tool {quoted(name)}. Use a name that {PUBLIC_SEARCH} gave.")
            tool = found
        if tool.get("annotations", {}).get("readOnlyHint") is True:
            return
        if not self._screen.can_ask:
            raise RegletaError(
                f"Not run: with no terminal to ask at, it takes --yes to run {quoted(tool['name'])}, "
                "which is not marked read-only."
            )
        if not await self._screen.confirm(tool["name"], arguments):
            raise RegletaError("Not run: the user declined this call.")
