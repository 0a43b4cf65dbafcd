"""An operation, as a tool that can be listed and called."""

from dataclasses import dataclass, field
from typing import Any

from regleta_openapi.domain.keywords import Schema, is_true
from regleta_openapi.domain.security import Credential

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
JSON_PATCH = "application/json-patch+json"
# By OpenAPI 3's `style`, or Swagger 2's `collectionFormat`.
_DELIMITERS = {"spaceDelimited": " ", "ssv": " ", "pipeDelimited": "|", "pipes": "|", "tsv": "\t"}


@dataclass(frozen=True)
class Parameter:
    """How one value is written: in the path, query, a header, a cookie or a form."""

    name: str
    location: str
    style: str = "form"
    explode: bool = True
    allow_reserved: bool = False
    delimiter: str = ","
    media_type: str | None = None
    is_file: bool = False
    is_styled: bool = False
    """A form's field is written by its style only if the spec gives one, and else by its media type."""

    @classmethod
    def described(cls, name: str, location: str, source: dict[str, Any], **more: Any) -> "Parameter":
        style = source.get("style") or ("simple" if location in ("path", "header") else "form")
        explode = source.get("explode", style == "form")
        delimiter = _DELIMITERS.get(source.get("collectionFormat") or style, ",")
        return cls(
            name, location, style, is_true(explode), is_true(source.get("allowReserved")), delimiter, **more
        )


@dataclass(frozen=True)
class Body:
    media_type: str
    accepted: tuple[str, ...]
    """Every media type that the API takes, as the value may fit another."""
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
    response_headers: tuple[str, ...]
    """Those that the spec declares, in lower case."""
    credentials: tuple[Credential, ...]
    input_schema: Schema


def base_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return base_type(media_type).endswith(("/json", "+json"))
