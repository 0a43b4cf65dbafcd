"""Checking arguments, to give a model a better message than most APIs would."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match

from regleta_openapi.domain.http import CallError
from regleta_openapi.domain.keywords import Schema

_MOST_PROBLEMS = 5
_LONGEST_PROBLEM = 300
# Recursive unions can take exponential time. Past this many references the API is left to judge.
_MOST_REFERENCES = 5000
# These can take unbounded time, or misjudge a decimal. The last ones would turn leniency into refusal.
_LEFT_TO_THE_API = (
    *("pattern", "patternProperties", "uniqueItems", "multipleOf"),
    *("not", "if", "unevaluatedProperties"),
)
_KEYWORDS = Draft202012Validator.VALIDATORS


def parse_json_text(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    """Models often write a list or an object as JSON text. It stays text wherever text is allowed."""
    parsed = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            with suppress(ValueError, RecursionError):
                if not _takes_text(schema["properties"].get(name, {}), schema.get("$defs", {})):
                    parsed[name] = json.loads(value)
    return parsed


def _takes_text(schema: Schema, definitions: dict[str, Schema]) -> bool:
    if "type" in schema:
        return "string" in schema["type"]
    if schema.keys() & {"properties", "additionalProperties", "items"}:
        return False
    # Each definition is entered once on a path, as a subtype and its union may refer to each other.
    others = dict(definitions)
    parts = [others.pop(schema.get("$ref", "").rpartition("/")[2], None), *schema.get("allOf", ())]
    choices = schema.get("anyOf") or schema.get("oneOf")
    return all(_takes_text(part, others) for part in parts if part) and (
        not choices or any(_takes_text(choice, others) for choice in choices)
    )


def check_arguments(schema: Schema, arguments: dict[str, Any]) -> None:
    followed = count()

    def reference(*context: Any) -> Iterator[Any]:
        if next(followed) < _MOST_REFERENCES:
            yield from _KEYWORDS["$ref"](*context)

    # Real specs have `oneOf` choices that overlap, and that only a discriminator tells apart.
    changed = {"$ref": reference, "oneOf": _KEYWORDS["anyOf"], "additionalProperties": _additional}
    validator = validators.extend(Draft202012Validator, changed | dict.fromkeys(_LEFT_TO_THE_API))(schema)
    try:
        errors = [best_match([error]) for error in islice(validator.iter_errors(arguments), _MOST_PROBLEMS)]
    except RecursionError:
        return
    if errors:
        raise CallError("Wrong arguments. " + " ".join(map(_describe, errors)))


def _additional(validator: Any, allowed: Any, instance: Any, schema: Schema) -> Iterator[Any]:
    if "patternProperties" not in schema:
        yield from _KEYWORDS["additionalProperties"](validator, allowed, instance, schema)


def _describe(error: Any) -> str:
    path, message = ".".join(map(str, error.absolute_path)), error.message
    if len(message) > _LONGEST_PROBLEM:
        # The message starts with the value and ends with the rule.
        message = f"{message[: _LONGEST_PROBLEM // 2]}…{message[-_LONGEST_PROBLEM // 2 :]}"
    return f"{path}: {message}." if path else f"{message}."
