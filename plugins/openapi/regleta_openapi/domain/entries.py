"""An operation as the spec writes it, and the tool that it becomes."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from regleta_openapi.domain.bodies import add_body
from regleta_openapi.domain.errors import SpecError
from regleta_openapi.domain.inputs import Inputs, add_parameters
from regleta_openapi.domain.names import Names, safe
from regleta_openapi.domain.operations import Operation, is_json
from regleta_openapi.domain.references import Node, References
from regleta_openapi.domain.schemas import Schemas


class Entry(NamedTuple):
    method: str
    path: str
    item: Node
    source: dict[str, Any]

    @property
    def operation_id(self) -> str:
        return str(self.source.get("operationId") or "")


def tool_names(entries: Sequence[Entry]) -> list[str]:
    """Every operation is named, offered or not, so that a wider selection renames no tool."""
    ids = [entry.operation_id for entry in entries]
    unclaimed = {name for name in ids if name and safe(name) == name}
    others = Names(unclaimed, longest=None)
    names = []
    for name, entry in zip(ids, entries, strict=True):
        wish = safe(name) or f"{entry.method.lower()} {entry.path}"
        names.append(name if name in unclaimed else others.take(wish))
        unclaimed.discard(name)
    return names


def read_operation(
    name: str, entry: Entry, server: str, schemas: Schemas, headers: Collection[str]
) -> Operation:
    method, path, item, source = entry
    if not path.startswith("/"):
        raise SpecError("Its path does not start with a slash.")
    inputs = Inputs(schemas)
    declared = [*(item.value.get("parameters") or ()), *(source.get("parameters") or ())]
    parameters = add_parameters(inputs, path, map(item.inner, declared), headers)
    body = add_body(inputs, item.inner(source.get("requestBody")))
    summary, details = (
        str(source.get(key) or item.value.get(key) or "").strip() for key in ("summary", "description")
    )
    notes = ["Deprecated." if source.get("deprecated") else "", summary, details]
    description = "\n\n".join(dict.fromkeys(filter(None, notes))) or f"{method} {path}"
    accept = _accept(item.inner(source.get("responses") or {}), schemas.references)
    return Operation(
        name,
        summary or None,
        description,
        method,
        server,
        path,
        parameters,
        body,
        accept,
        inputs.input_schema(),
    )


def _accept(responses: Node, references: References) -> str:
    offered: list[str] = []
    for status, response in responses.value.items():
        # An operation can be called even if its answer is badly described.
        with suppress(SpecError, AttributeError):
            if status.startswith("2"):
                offered += references.follow(responses.inner(response)).value.get("content") or ()
    return ", ".join(dict.fromkeys([*filter(is_json, offered)] or offered)) or "application/json, */*;q=0.8"
