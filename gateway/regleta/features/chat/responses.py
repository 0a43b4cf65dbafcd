"""A step on the Responses API."""

from dataclasses import dataclass
from typing import Any, Final, cast

from openai import omit

from regleta.features.chat.endpoint import Endpoint
from regleta.features.chat.step import CutShort, Declined, Incomplete, Item, Show, Step, ToolCall


@dataclass
class ResponsesApi:
    endpoint: Endpoint
    name: Final = "responses"

    async def step(
        self, instructions: str | None, history: list[Item], tools: list[Item], show: Show
    ) -> Step:
        # Encrypted reasoning comes unasked; naming it in `include` fails on models that do not reason.
        request = self.endpoint.client.responses.create(
            model=self.endpoint.model,
            instructions=instructions or omit,
            input=cast(Any, history),
            tools=cast(Any, tools) or omit,
            store=False,
            stream=True,
        )
        answer = _Answer(self.endpoint, show)
        await self.endpoint.stream(
            request, answer.take, if_missing="If the server lacks the Responses API, pass --api chat."
        )
        return answer.finish()


class _Answer:
    def __init__(self, endpoint: Endpoint, show: Show) -> None:
        self._endpoint = endpoint
        self._show = show
        self._items: list[Item] = []
        self._completed = False

    def take(self, event: Item) -> None:
        match event:
            case {"type": "response.output_text.delta", "delta": str(text)}:
                self._show(text)
            case {"type": "response.refusal.done", "refusal": str(refusal)}:
                raise Declined(refusal)
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.completed", "response": dict(response)}:
                self._items = self._items or response.get("output") or []
                self._completed = True
            case {"type": "response.incomplete", "response": dict(response)}:
                raise Incomplete((response.get("incomplete_details") or {}).get("reason"))
            case {"type": "response.failed", "response": {"error": {"message": message}}}:
                raise self._endpoint.failure(message)
            case {"type": "error" | "response.failed"}:
                raise self._endpoint.failure(event.get("message", "no reason given"))

    def finish(self) -> Step:
        if not self._completed:
            raise CutShort
        calls = [
            ToolCall(item.get("name", ""), item.get("arguments", ""), item)
            for item in self._items
            if item.get("type") == "function_call"
        ]
        return Step(_self_contained(self._items), calls)


def _self_contained(items: list[Item]) -> list[Item]:
    """The items as a server that stored nothing can take them back."""
    kept = [
        item
        for item in items
        if item.get("type") != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    if len(kept) == len(items):
        return items
    # An id ties an item to the reasoning before it, which the server would then look for.
    return [{field: value for field, value in item.items() if field != "id"} for item in kept]
