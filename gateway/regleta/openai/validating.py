"""Checks a call against the tool's own schema, for the rules that the strict one only describes.

The schema is a stranger's, so the work is bounded and nothing is fetched. Whatever cannot be decided
here is left to the tool, which has the last word anyway.
"""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry

from regleta.openai.forms import Schema

_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_LONGEST_PATTERN = 2000

_MAX_STEPS = 50_000
_MAX_SECONDS = 2
_MAX_PROBLEMS = 5
_LONGEST_PROBLEM = 300
_NEGATING = frozenset({"not", "oneOf", "then", "else", "contains"})

Errors = Iterator[ValidationError]


class _Undecided(Exception):
    pass


@dataclass
class _Run:
    deadline: float
    steps: int = 0
    guessed: bool = False


_run: ContextVar[_Run] = ContextVar("regleta.openai.validation")


class Validator:
    def __init__(self, schema: Schema) -> None:
        dialect = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
        # At a `$schema`, jsonschema would go back to its own keywords, which know no bounds.
        copy = json.loads(json.dumps(schema), object_hook=_without_dialect)
        self._dialect = dialect
        self._validator = _bounded(dialect)(copy, registry=Registry())

    def problems(self, arguments: dict[str, Any]) -> list[str]:
        run, found = _Run(time.monotonic() + _MAX_SECONDS), []
        token = _run.set(run)
        # Besides `_Undecided`, a faulty schema can make jsonschema raise nearly anything.
        with suppress(Exception):
            for error in islice(self._validator.iter_errors(arguments), _MAX_PROBLEMS):
                if not (run.guessed and _NEGATING.intersection(error.absolute_schema_path)):
                    found.append(_describe_error(error))
        _run.reset(token)
        return found if found and self._is_well_formed else []

    @cached_property
    def _is_well_formed(self) -> bool:
        """A faulty schema refuses what its tool takes: draft 4's `exclusiveMinimum: true` now means 1."""
        try:
            return bool(self._dialect(self._dialect.META_SCHEMA).is_valid(self._validator.schema))
        except RecursionError:
            return False


def _describe_error(error: ValidationError) -> str:
    while error.context:
        # The branch that the value got furthest into is the one that was meant.
        error = max(error.context, key=lambda e: (e.validator not in ("type", "const"), len(e.path)))
    message, half = error.message, _LONGEST_PROBLEM // 2
    if len(message) > _LONGEST_PROBLEM:
        message = f"{message[:half]}…{message[-half:]}"
    where = ".".join(map(str, error.absolute_path))[:_LONGEST_PROBLEM]
    return f"{where}: {message}." if where else f"{message}."


def _without_dialect(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "$schema" or not isinstance(value, str)}


@cache
def _bounded(dialect: Any) -> Any:
    own: dict[str, Callable[..., Errors | None]] = {
        "pattern": _pattern,
        "patternProperties": _left_to_the_tool,
        "unevaluatedProperties": _left_to_the_tool,
        "unevaluatedItems": _left_to_the_tool,
        "additionalProperties": partial(_additional, dialect.VALIDATORS["additionalProperties"]),
        "multipleOf": _multiple_of,
        "uniqueItems": _unique,
    }
    keywords = {name: partial(_counted, own.get(name, check)) for name, check in dialect.VALIDATORS.items()}
    return validators.extend(dialect, keywords)


def _counted(check: Callable[..., Errors | None], *arguments: Any) -> Errors | None:
    run = _run.get()
    run.steps += 1
    if run.steps > _MAX_STEPS or time.monotonic() > run.deadline:
        raise _Undecided
    return check(*arguments)


def _left_to_the_tool(*_: Any) -> None:
    _run.get().guessed = True


def _additional(check: Any, validator: Any, rule: Any, value: Any, schema: Schema) -> Errors:
    if "patternProperties" not in schema:
        yield from check(validator, rule, value, schema)


def _pattern(_: Any, pattern: str, value: Any, __: Schema) -> Errors:
    if isinstance(value, str):
        if (matched := matches(pattern, value)) is None:
            _left_to_the_tool()
        elif not matched:
            yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(_: Any, step: float, value: Any, __: Schema) -> Errors:
    # In decimals, as they were written: in binary, 0.3 is no multiple of 0.1.
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _unique(_: Any, wanted: bool, value: Any, __: Schema) -> Errors:
    # jsonschema compares every pair of objects.
    if (
        wanted
        and isinstance(value, list)
        and len({json.dumps(v, sort_keys=True) for v in value}) < len(value)
    ):
        yield ValidationError("its items must all differ")


def matches(pattern: str, text: str) -> bool | None:
    """In linear time, or None if it takes backtracking. Python's `re` can take years, holding the GIL."""
    if len(pattern) > _LONGEST_PATTERN or (conditions := _compiled(pattern)) is None:
        return None
    return all(condition.isinstance_python(text) == wanted for condition, wanted in conditions)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> list[tuple[SchemaValidator, bool]] | None:
    # To Rust, and to no server, `\<` and `\>` are the edges of a word.
    pattern = re.sub(r"\\([<>])|(\\.)", r"\1\2", pattern)
    try:
        return [
            (SchemaValidator(core_schema.str_schema(pattern=part, regex_engine="rust-regex")), wanted)
            for part, wanted in _conditions(pattern)
        ]
    except (SchemaError, UnicodeError):
        return None


def _conditions(pattern: str) -> list[tuple[str, bool]]:
    """`^(?=a)(?!b)c`, the usual use of lookaheads, as three patterns that must match or must not."""
    conditions, start, depth = [], 1, 0
    for token in _PATTERN_TOKEN.finditer(pattern) if pattern.startswith("^") else ():
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] == "|":
            return [(pattern, True)]
        if depth == 0 and token[0] == ")" and pattern.startswith(("(?=", "(?!"), start):
            if pattern.startswith(("?", "*", "+", "{"), token.end()):
                return [(pattern, True)]
            conditions.append((f"^(?:{pattern[start + 3 : token.start()]})", pattern[start + 2] == "="))
            start = token.end()
    return [*conditions, (f"^{pattern[start:]}", True)] if conditions else [(pattern, True)]
