"""An operation as the spec writes it, and the tool that it becomes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from regleta_openapi.domain.bodies import add_body
from regleta_openapi.domain.errors import SpecError
from regleta_openapi.domain.inputs import Inputs, Supplied, add_parameters
from regleta_openapi.domain.names import Names, safe
from regleta_openapi.domain.operations import Operation, is_json
from regleta_openapi.domain.references import Node, References
from regleta_openapi.domain.schemas import Schemas
from regleta_openapi.domain.security import Credential


class Entry(NamedTuple):
    method: str
    path: str
    item: Node
    source: dict[str, Any]
    document: str
    """The one that holds `source`, which may not be its path's."""

    @property
    def parameters(self) -> list[Node]:
        shared = map(self.item.inner, self.item.value.get("parameters") or ())
        return [*shared, *(Node(each, self.document) for each in self.source.get("parameters") or ())]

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
    name: str,
    entry: Entry,
    server: str,
    schemas: Schemas,
    supplied: Supplied,
    credentials: tuple[Credential, ...],
) -> Operation:
    method, path, item, source, document = entry
    if not path.startswith("/"):
        raise SpecError("Its path does not start with a slash.")
    inputs = Inputs(schemas)
    parameters = add_parameters(inputs, path, entry.parameters, supplied)
    body = add_body(inputs, Node(source.get("requestBody"), document))
    summary, details = (
        str(source.get(key) or item.value.get(key) or "").strip() for key in ("summary", "description")
    )
    notes = ["Deprecated." if source.get("deprecated") else "", summary, details]
    description = "\n\n".join(dict.fromkeys(filter(None, notes))) or f"{method} {path}"
    accept, headers = _read_responses(Node(source.get("responses") or {}, document), schemas.references)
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
        headers,
        credentials,
        inputs.input_schema(),
    )


def _read_responses(responses: Node, references: References) -> tuple[str, tuple[str, ...]]:
    """The Accept header to send, and the names of the headers that may come back."""
    offered: list[str] = []
    headers: list[str] = []
    for status, declared in responses.value.items():
        # An operation can be called even if its answer is badly described.
        with suppress(SpecError, AttributeError, TypeError):
            response = references.follow(responses.inner(declared)).value
            if status.startswith("2"):
                offered += response.get("content") or ()
            headers += map(str.lower, response.get("headers") or ())
    accept = ", ".join(dict.fromkeys([*filter(is_json, offered)] or offered))
    return accept or "application/json, */*;q=0.8", tuple(dict.fromkeys(headers))
