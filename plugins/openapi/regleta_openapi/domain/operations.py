"""An operation, as a tool that can be listed and called."""

from dataclasses import dataclass, field
from typing import Any

from regleta_openapi.domain.keywords import Schema, is_true

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


@dataclass(frozen=True)
class Parameter:
    """How one value is written: in the path, query, a header, a cookie or a form."""

    name: str
    place: str
    style: str = "form"
    explode: bool = True
    allow_reserved: bool = False
    media_type: str | None = None
    is_file: bool = False

    @classmethod
    def described(cls, name: str, place: str, source: dict[str, Any], **more: Any) -> "Parameter":
        style = source.get("style") or ("simple" if place in ("path", "header") else "form")
        explode = source.get("explode", style == "form")
        return cls(name, place, style, is_true(explode), is_true(source.get("allowReserved")), **more)


@dataclass(frozen=True)
class Body:
    media_type: str
    required: bool
    fields: dict[str, Parameter]
    """By their names in the API."""
    whole: str | None = None
    """The argument that holds all of it."""
    spread: dict[str, str] = field(default_factory=dict)
    """Or else, the field that each argument fills."""


@dataclass(frozen=True)
class Operation:
    name: str
    title: str | None
    description: str
    method: str
    server: str
    path: str
    parameters: dict[str, Parameter]
    """By the names of their arguments."""
    body: Body | None
    accept: str
    input_schema: Schema


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))
