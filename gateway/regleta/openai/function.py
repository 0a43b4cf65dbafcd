"""One MCP tool as a function: its definition, and the way back from its arguments."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from regleta.openai.forms import NotStrict, Record, Schema, WrongArguments
from regleta.openai.reading import WRAPPER, Reader
from regleta.openai.restoring import Restorer, parse
from regleta.openai.validating import Validator
from regleta.openai.wording import as_json, joined
from regleta.openai.writing import Writer

Api = Literal["responses", "chat"]

_TABLES = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_DATA = ("default", "const", "enum", "examples")


@dataclass(frozen=True)
class Conversion:
    parameters: Schema
    root: Record | None = None
    wrapped: bool = False
    why_not_strict: str | None = None


class Function:
    """Its methods only compute, which may take a while: they are for a worker thread."""

    def __init__(self, name: str, tool: Mapping[str, Any]) -> None:
        self.name = name
        self.tool = tool
        self._schema: Schema = tool.get("inputSchema") or {}

    @cached_property
    def conversion(self) -> Conversion:
        try:
            root, wrapped, description = Reader(self._schema).read()
            return Conversion(Writer(root).write(description), root, wrapped)
        except NotStrict as error:
            why = str(error)
        except RecursionError:
            why = "its schema nests too deeply"
        return Conversion(_acceptable(self._schema), why_not_strict=why)

    def definition(self, api: Api) -> dict[str, Any]:
        fields = {
            "name": self.name,
            "description": self.tool.get("description") or self.tool.get("title") or "",
            "parameters": self.conversion.parameters,
            "strict": self.conversion.root is not None,
        }
        return {"type": "function"} | (fields if api == "responses" else {"function": fields})

    def arguments(self, text: str) -> dict[str, Any]:
        """What the tool is to receive for the model's `arguments`."""
        given = parse_arguments(text)
        arguments = self._restored(given, keep_nulls=True)
        if not (problems := self._validator.problems(arguments)):
            return arguments
        # A rule such as "give one of these" counts a null as given, and the model cannot leave it out.
        sparse = self._restored(given, keep_nulls=False)
        if sparse != arguments and not self._validator.problems(sparse):
            return sparse
        raise WrongArguments(" ".join(problems))

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self._schema)

    def _restored(self, given: dict[str, Any], *, keep_nulls: bool) -> dict[str, Any]:
        if (root := self.conversion.root) is None:
            return given
        try:
            restored = Restorer(keep_nulls=keep_nulls).restore(root, given)
        except RecursionError:
            raise WrongArguments("They nest too deeply.") from None
        if not isinstance(arguments := restored.get(WRAPPER) if self.conversion.wrapped else restored, dict):
            raise WrongArguments(f"They belong in an object under {WRAPPER!r}.")
        return arguments


def parse_arguments(text: str) -> dict[str, Any]:
    try:
        # Some servers send nothing at all for a function with no parameters.
        given = parse(text.strip() or "{}")
    except ValueError as error:
        raise WrongArguments(f"They are not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise WrongArguments("They must be a JSON object.")
    return given


def _acceptable(schema: Schema) -> Schema:
    """A copy, with only what the API demands even of a schema that is not strict."""
    copy: Schema = json.loads(json.dumps(schema)) | {"type": "object"}
    if not isinstance(copy.get("properties"), dict):
        copy["properties"] = {}
    # The API refuses these at the root. Calls are still checked against the original, which has them.
    for keyword in ("anyOf", "oneOf", "allOf", "enum", "const", "not"):
        if keyword in copy:
            rule = f"({keyword}: {as_json(copy.pop(keyword))})"
            copy["description"] = joined([str(copy.get("description") or ""), rule])
    pending: list[Any] = [copy]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            if (types := node.get("type")) == "array" or (isinstance(types, list) and "array" in types):
                node.setdefault("items", {})
            for keyword, value in node.items():
                if keyword not in _DATA:
                    pending += value.values() if keyword in _TABLES and isinstance(value, dict) else [value]
    return copy
