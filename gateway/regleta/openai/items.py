"""A model's request for a call, and the answer to it, as each API writes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from regleta.errors import RegletaError
from regleta.openai.function import Api
from regleta.openai.outputs import output_of
from regleta.openai.wording import as_json


@dataclass(frozen=True)
class Request:
    api: Api
    id: str
    name: str
    arguments: str

    @classmethod
    def of(cls, item: object) -> Self:
        fields = item.model_dump(warnings=False) if isinstance(item, BaseModel) else item
        if isinstance(fields, Mapping):
            api: Api = "chat" if "function" in fields else "responses"
            function = fields.get("function", fields)
            call_id = fields.get("id" if api == "chat" else "call_id")
            is_call = fields.get("type") in (None, "function", "function_call") and isinstance(
                function, Mapping
            )
            if is_call and isinstance(call_id, str) and isinstance(name := function.get("name"), str):
                # Some compatible servers give the arguments already parsed.
                given = function.get("arguments")
                given = {} if given is None else given
                return cls(api, call_id, name, given if isinstance(given, str) else as_json(given))
        raise RegletaError(
            "Expected a function_call item, with call_id, name and arguments, "
            "or a tool call, with id, function.name and function.arguments."
        )

    def answer(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """`result` is an MCP tool result."""
        output = output_of(result, with_media=self.api == "responses")
        if self.api == "chat":
            return {"role": "tool", "tool_call_id": self.id, "content": output}
        return {"type": "function_call_output", "call_id": self.id, "output": output}
