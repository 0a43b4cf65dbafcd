"""The model's server, and one streamed request to it over the Responses API or Chat Completions."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, cast

import openai
from openai import omit
from pydantic import HttpUrl, ValidationError

from regleta.errors import RegletaError, quoted, reason
from regleta.logs import printable
from regleta.masking import Secrets

Item = dict[str, Any]
Show = Callable[[str], None]

_DEFAULT_URL = "https://api.openai.com/v1"
_DEFAULT_MODEL = "gpt-6.2-sol"
_LONGEST_MESSAGE = 500
_MAX_MEGABYTES = 256


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    item: Item


@dataclass(frozen=True)
class Step:
    items: list[Item]
    """What the model said, as the next request must repeat it."""
    calls: list[ToolCall]


class StreamTruncated(RegletaError):
    def __init__(self) -> None:
        super().__init__("The model's server ended the stream before the answer was complete.")


class Incomplete(RegletaError):
    def __init__(self, why: object) -> None:
        super().__init__(f"The model stopped before the answer was complete: {quoted(str(why))}.")


class Declined(RegletaError):
    def __init__(self, refusal: str) -> None:
        super().__init__(f"The model refused: {quoted(refusal)}")


class Endpoint:
    def __init__(self, variables: Mapping[str, str], model: str | None) -> None:
        key = variables.get("OPENAI_API_KEY", "").strip()
        url = variables.get("OPENAI_BASE_URL", "").strip()
        if not (key or url):
            raise RegletaError(
                "Set OPENAI_API_KEY in the environment or in .env, or OPENAI_BASE_URL for another server."
            )
        if not (key.isascii() and key.isprintable()):
            raise RegletaError("OPENAI_API_KEY has a character that no key has. Paste it again.")
        url = url or _DEFAULT_URL
        try:
            base_url = str(HttpUrl(url))
        except ValidationError:
            raise RegletaError("OPENAI_BASE_URL must be a URL such as http://localhost:8000/v1.") from None
        self.model = model or variables.get("OPENAI_MODEL") or _DEFAULT_MODEL
        # The SDK insists on a key, though a local server seldom wants one.
        self.client = openai.AsyncOpenAI(api_key=key or "unset", base_url=base_url)
        self._secrets = Secrets([key])
        self._where = self._shown(url)

    async def stream(
        self, request: Awaitable[openai.AsyncStream[Any]], take: Callable[[Item], None], *, if_missing: str
    ) -> None:
        """Hand each event to `take` as plain data: compatible servers stray from the SDK's types."""
        try:
            async with await request as events:
                async for event in events:
                    if events.response.num_bytes_downloaded > _MAX_MEGABYTES * 2**20:
                        raise RegletaError(f"The model's stream is longer than {_MAX_MEGABYTES} MB.")
                    if isinstance(event, openai.BaseModel):
                        take(event.to_dict(mode="json", warnings=False))
        except openai.APIStatusError as error:
            raise RegletaError(self._explain_status(error, if_missing)) from None
        except openai.APIConnectionError as error:
            cause = self._shown(reason(error.__cause__ or error))
            raise RegletaError(f"The connection to {self._where} failed: {cause}") from None
        except openai.APIError as error:
            raise self.failure(error.message) from None
        except ValueError as error:
            raise RegletaError(
                f"Cannot exchange JSON with {self._where}: {self._shown(str(error))}"
            ) from None

    def failure(self, message: object) -> RegletaError:
        return RegletaError(f"{self._where} failed while answering: {self._shown(str(message))}")

    def _explain_status(self, error: openai.APIStatusError, if_missing: str) -> str:
        status = error.status_code
        if status == 401:
            # The server's own message quotes a part of the key.
            return f"{self._where} answered 401. Check OPENAI_API_KEY."
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        hint = {
            404: f" Check OPENAI_BASE_URL and --model ({self.model}). {if_missing}",
            429: " Wait and ask again, or check the account's quota.",
        }.get(status, "")
        detail = self._shown(str(said or error.response.reason_phrase)).removesuffix(".")
        return f"{self._where} answered {status}: {detail}.{hint}"

    def _shown(self, text: str) -> str:
        return printable(self._secrets.storable(text, _LONGEST_MESSAGE))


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
        answer = _ResponsesAnswer(self.endpoint, show)
        await self.endpoint.stream(
            request, answer.take, if_missing="If the server lacks the Responses API, pass --api chat."
        )
        return answer.finish()


class _ResponsesAnswer:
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
            raise StreamTruncated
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
        answer = _CompletionsAnswer(show)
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


class _CompletionsAnswer:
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
            raise StreamTruncated
        if self._finish_reason in ("length", "content_filter"):
            raise Incomplete(self._finish_reason)
        calls = [call.whole() for call in self._calls]
        message: Item = {"role": "assistant", "content": "", **texts}
        if calls:
            message["tool_calls"] = [call.item for call in calls]
        return Step([message], calls)


ModelApi = ResponsesApi | CompletionsApi
"""Its `step` sends the whole history, and calls `show` with the answer's text as it comes."""
