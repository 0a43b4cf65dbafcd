"""The forms in which a strict schema can carry a value.

A tool's schema is read into these once. The strict schema and the way back are both derived from them,
so the two cannot disagree. Forms may refer to each other in circles, and are compared by identity.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from regleta.errors import RegletaError

Schema = dict[str, Any]

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_TYPE_NAMES = dict(zip((str, int, float, bool, dict, list, type(None)), TYPES, strict=True))


class NotStrict(RegletaError):
    """Why a tool's schema has no strict form."""


class WrongArguments(RegletaError):
    """What the model must correct."""


@dataclass(eq=False)
class Scalar:
    type: str
    values: list[Any] | None = None


@dataclass(eq=False)
class Encoded:
    """A value of one of `types`, carried as JSON text because no closed schema describes it."""

    types: frozenset[str]


@dataclass(eq=False)
class Choice:
    """What may stand in one place: each form with what is said of it, and what is said of them all."""

    forms: "dict[Form, str]" = field(default_factory=dict)
    description: str = ""

    @property
    def takes_null(self) -> bool:
        return any(isinstance(form, Scalar) and form.type == "null" for form in self.forms)


@dataclass(eq=False)
class Array:
    items: Choice = field(default_factory=Choice)


@dataclass(eq=False)
class Record:
    fields: dict[str, Choice] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    rest: str | None = None
    """The added field that carries the properties which the original allows without naming them."""


Form = Scalar | Encoded | Array | Record


def type_of(value: object) -> str:
    return "integer" if type(value) is float and value.is_integer() else _TYPE_NAMES[type(value)]


def is_among(value: object, types: frozenset[str] | set[str]) -> bool:
    name = type_of(value)
    return name in types or (name == "integer" and "number" in types)


def choices_in(form: Form) -> list[Choice]:
    if isinstance(form, Record):
        return list(form.fields.values())
    return [form.items] if isinstance(form, Array) else []


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def joined(texts: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))
