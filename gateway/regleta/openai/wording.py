"""What a strict schema may not say in keywords, said in its descriptions."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from regleta.openai.forms import Schema
from regleta.openai.unfolding import Case, Unfolder, only_requires

_MOVED = frozenset({
    "default", "examples", "deprecated", "format", "pattern", "minLength", "maxLength", "contentEncoding",
    "contentMediaType", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains", "minProperties",
    "maxProperties", "propertyNames", "not", "if", "then", "else", "dependencies", "dependentRequired",
    "dependentSchemas",
})  # fmt: skip
_UNQUOTED = _MOVED | {
    "description",
    "title",
    "$schema",
    "$defs",
    "definitions",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
}
_CHARACTERS_TO_A_STEP = 20


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def joined(texts: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))


def describe(schemas: Iterable[Schema], unfolder: Unfolder) -> str:
    """Their descriptions, then the keywords that are moved: `How many. (default: 5, minimum: 1)`."""
    texts, moved, rules = [], [], []
    for schema in schemas:
        unfolder.spend(len(schema))
        if isinstance(text := schema.get("description"), str):
            texts.append(text)
        for keyword, value in schema.items():
            if keyword in _MOVED or (keyword in ("anyOf", "oneOf") and only_requires(schema, keyword)):
                moved.append(f"{keyword}: {as_json(value)}")
                if keyword not in ("default", "examples"):
                    rules.append(value)
    stated = ", where ".join([", ".join(dict.fromkeys(moved)), *_targets(rules, unfolder)])
    return _paid(joined([*texts, stated and f"({stated})"]), unfolder)


def quote(case: Case, unfolder: Unfolder) -> str:
    """The schema of a value that travels as text, with whatever it refers to; empty if it says nothing."""
    parts = [kept for schema in case if (kept := {k: v for k, v in schema.items() if k not in _UNQUOTED})]
    if not parts:
        return ""
    text = _paid(as_json(parts[0] if len(parts) == 1 else {"allOf": parts}), unfolder)
    return ", where ".join([text, *_targets(parts, unfolder)])


def _targets(schemas: list[Any], unfolder: Unfolder) -> Iterator[str]:
    """What their references stand for, since the model is not shown the original's `$defs`."""
    pending, seen = list(_references(schemas)), set()
    while pending:
        if (reference := pending.pop()) not in seen:
            seen.add(reference)
            target = unfolder.target(reference)
            yield _paid(f"{reference} is {as_json(target)}", unfolder)
            pending += _references(target)


def _references(schema: Any) -> Iterator[str]:
    pending = [schema]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            if isinstance(reference := node.get("$ref"), str) and reference.startswith("#/"):
                yield reference


def _paid(text: str, unfolder: Unfolder) -> str:
    unfolder.spend(len(text) // _CHARACTERS_TO_A_STEP)
    return text
