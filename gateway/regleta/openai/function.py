"""One MCP tool as a function: its definition, and the way back from its arguments."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pydantic_core

from regleta.errors import quoted
from regleta.openai.forms import (
    Array,
    Choice,
    Encoded,
    Form,
    NotStrict,
    Record,
    Scalar,
    Schema,
    WrongArguments,
    as_json,
    is_among,
    joined,
)
from regleta.openai.reading import WRAPPER, Reader
from regleta.openai.validating import Validator
from regleta.openai.writing import Writer

_MAX_COMPARISONS = 1_000_000
# A server that does not enforce the strict schema lets a model slip, which counts for less than being wrong.
_SLIP, _WRONG = 1, 1000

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
        given = _parse_arguments(text)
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


def _parse_arguments(text: str) -> dict[str, Any]:
    try:
        # Some servers send nothing at all for a function with no parameters.
        given = _parse_json(text.strip() or "{}")
    except ValueError as error:
        raise WrongArguments(f"They are not valid JSON: {error}.") from None
    if not isinstance(given, dict):
        raise WrongArguments("They must be a JSON object.")
    return given


def _parse_json(text: str) -> Any:
    value = pydantic_core.from_json(text.encode(), allow_inf_nan=False)
    pending = [value]
    while pending:
        if isinstance(inner := pending.pop(), dict | list):
            pending += inner.values() if isinstance(inner, dict) else inner
        elif inner in (float("inf"), float("-inf")):
            raise ValueError("a number is too large")
    return value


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


class Restorer:
    """Turns the arguments that a model wrote for one call into those that the tool expects.

    It passes on what it does not recognise, for validation to judge.
    """

    def __init__(self, *, keep_nulls: bool) -> None:
        """`keep_nulls` is about the properties that may be either null or absent."""
        self._keep_nulls = keep_nulls
        # Without this, a union within a union would be tried an exponential number of times.
        self._distances: dict[tuple[Form, int], int] = {}

    def restore(self, form: Form, value: Any, path: str = "") -> Any:
        if isinstance(form, Encoded) and isinstance(value, str):
            return _decoded(form, value, path)
        if isinstance(form, Array) and isinstance(value, list):
            return [self._chosen(form.items, item, f"{path}[{index}]") for index, item in enumerate(value)]
        if isinstance(form, Record) and isinstance(value, dict):
            return self._record(form, value, path)
        return value

    def _record(self, record: Record, given: dict[str, Any], path: str) -> dict[str, Any]:
        restored = {}
        for name, value in given.items():
            if (choice := record.fields.get(name)) is None:
                restored[name] = value
            elif value is not None or name in record.required or (self._keep_nulls and choice.takes_null):
                restored[name] = self._chosen(choice, value, f"{path}.{name}" if path else name)
        if record.rest is None or record.rest not in restored:
            return restored
        if not isinstance(rest := restored.pop(record.rest), dict):
            raise WrongArguments(f"{record.rest} must be the JSON text of an object.")
        if twice := rest.keys() & restored.keys():
            raise WrongArguments(f"{record.rest} repeats {quoted(min(twice))}.")
        return restored | rest

    def _chosen(self, choice: Choice, value: Any, path: str) -> Any:
        if not isinstance(value, str | list | dict):
            return value
        forms = [form for form in choice.forms if _carries(form, value)]
        if len(forms) > 1:
            forms = [min(forms, key=lambda form: self._distance(form, value))]
        return self.restore(forms[0], value, path) if forms else value

    def _distance(self, form: Form, value: Any) -> int:
        """How far a value is from a form: 0 if the strict schema allows it."""
        if (form, id(value)) not in self._distances:
            if len(self._distances) > _MAX_COMPARISONS:
                raise WrongArguments(
                    "There are too many to match with the tool's unions. Send fewer at once."
                )
            self._distances[form, id(value)] = self._measure(form, value)
        return self._distances[form, id(value)]

    def _measure(self, form: Form, value: Any) -> int:
        if isinstance(form, Encoded):
            # A listed string goes before the text that would take any string.
            return _SLIP if isinstance(value, str) or is_among(value, form.types) else _WRONG
        if not _carries(form, value):
            return _WRONG
        if isinstance(form, Scalar):
            return 0 if form.values is None or value in form.values else _WRONG
        if isinstance(form, Array):
            return sum(self._nearest(form.items, item) for item in value)
        distance = _WRONG * len(value.keys() - form.fields.keys())
        for name, choice in form.fields.items():
            if name not in value:
                distance += _WRONG if name in form.required else _SLIP
            elif value[name] is not None or name in form.required:
                distance += self._nearest(choice, value[name])
        return distance

    def _nearest(self, choice: Choice, value: Any) -> int:
        if isinstance(value, str) and any(isinstance(form, Encoded) for form in choice.forms):
            return 0
        return min(self._distance(form, value) for form in choice.forms)


def _carries(form: Form, value: Any) -> bool:
    if isinstance(form, Scalar):
        return is_among(value, {form.type})
    return isinstance(value, str if isinstance(form, Encoded) else list if isinstance(form, Array) else dict)


def _decoded(form: Encoded, text: str, path: str) -> Any:
    try:
        value = _parse_json(text)
        if is_among(value, form.types):
            return value
        problem = f"it is not of type {' or '.join(sorted(form.types))}"
    except ValueError as error:
        problem = str(error)
    # Models often leave the quotes off a string. What opens like an object or array is broken, though.
    if "string" in form.types and not text.lstrip().startswith(("{", "[")):
        return text
    hint = " A string needs its own quotes." if "string" in form.types else ""
    raise WrongArguments(f"{quoted(path)} must be JSON text: {problem}.{hint}")
