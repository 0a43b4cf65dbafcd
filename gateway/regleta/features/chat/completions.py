"""A step on the Chat Completions API."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Final, cast

from openai import omit

from regleta.features.chat.endpoint import Endpoint
from regleta.features.chat.step import CutShort, Declined, Incomplete, Item, Show, Step, ToolCall


@dataclass
class CompletionsApi:
    endpoint: Endpoint
    name: Final = "chat"

    async def step(
        self, instructions: str | None, history: list[Item], tools: list[Item], show: Show
    ) -> Step:
        system = [{"role": "system", "content": instructions}] if instructions else []
        request = self.endpoint.client.chat.completions.create(
            model=self.endpoint.model,
            messages=cast(Any, system + history),
            tools=cast(Any, tools) or omit,
            stream=True,
        )
        answer = _Answer(show)
        await self.endpoint.stream(request, answer.take, if_missing="Most base URLs end in /v1.")
        return answer.finish()


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    # Some servers sign a call, and want the signature back.
    extras: Item = field(default_factory=dict)

    def whole(self) -> ToolCall:
        function = {"name": self.name, "arguments": "".join(self.arguments) or "{}"}
        return ToolCall(
            **function, item=self.extras | {"id": self.id, "type": "function", "function": function}
        )


class _Answer:
    def __init__(self, show: Show) -> None:
        self._show = show
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[_PartialCall] = []
        self._latest_at: dict[int | None, _PartialCall] = {}
        self._finish_reason: str | None = None

    def take(self, chunk: Item) -> None:
        for choice in chunk.get("choices") or []:
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", "reasoning_content"):
                if isinstance(text := delta.get(name), str) and text:
                    self._texts[name].append(text)
                    if name == "content":
                        self._show(text)
            for piece in delta.get("tool_calls") or []:
                self._extend_call(piece)
            self._finish_reason = choice.get("finish_reason") or self._finish_reason

    def _extend_call(self, piece: Item) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        call = self._latest_at.get(index)
        # A new id starts a new call, since not every server gives each its own index.
        if call is None or piece.get("id") not in (None, "", call.id):
            call = self._latest_at[index] = _PartialCall(piece.get("id") or f"call_{len(self._calls)}")
            self._calls.append(call)
        call.name = function.get("name") or call.name
        call.arguments.append(function.get("arguments") or "")
        call.extras |= {name: value for name, value in piece.items() if name != "index" and value}

    def finish(self) -> Step:
        texts = {name: "".join(pieces) for name, pieces in self._texts.items()}
        if "refusal" in texts:
            raise Declined(texts["refusal"])
        if self._finish_reason is None:
            raise CutShort
        if self._finish_reason in ("length", "content_filter"):
            raise Incomplete(self._finish_reason)
        calls = [call.whole() for call in self._calls]
        message: Item = {"role": "assistant", "content": "", **texts}
        if calls:
            message["tool_calls"] = [call.item for call in calls]
        return Step([message], calls)
