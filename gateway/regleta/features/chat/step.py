"""One request to the model, in the terms that both APIs share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from regleta.errors import RegletaError, quoted

Item = dict[str, Any]
Show = Callable[[str], None]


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


class ModelApi(Protocol):
    @property
    def name(self) -> Literal["responses", "chat"]: ...

    async def step(
        self, instructions: str | None, history: list[Item], tools: list[Item], show: Show
    ) -> Step:
        """Send the whole history, and `show` the answer's text as it comes."""


class CutShort(RegletaError):
    def __init__(self) -> None:
        super().__init__("The model's server ended the stream before the answer was complete.")


class Incomplete(RegletaError):
    def __init__(self, why: object) -> None:
        super().__init__(f"The model stopped before the answer was complete: {quoted(str(why))}.")


class Declined(RegletaError):
    def __init__(self, refusal: str) -> None:
        super().__init__(f"The model refused: {quoted(refusal)}")
