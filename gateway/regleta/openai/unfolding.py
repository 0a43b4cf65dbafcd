"""`$ref`, `allOf`, `anyOf` and `oneOf`, multiplied out into plain cases, and what each case says.

What a strict schema may not say in keywords is said in its descriptions.
"""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from regleta.errors import quoted
from regleta.openai.forms import TYPES, NotStrict, Schema, as_json, is_among, joined, type_of

Case = list[Schema]
"""Schemas that all hold at once, and whose combining keywords have been dealt with."""

_MAX_STEPS = 200_000
_MAX_CASES = 1000
_LONGEST_CHAIN = 30

_CONDITIONS = ("then", "else", "dependencies", "dependentRequired", "dependentSchemas")
OBJECT_KEYWORDS = frozenset(
    {"properties", "additionalProperties", "patternProperties", "unevaluatedProperties", "required"}
).union(_CONDITIONS)
_HINTS = {
    "object": {"properties", "additionalProperties", "patternProperties"},
    "array": {"items", "prefixItems"},
}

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


class Unfolder:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._steps = 0

    def spend(self, steps: int) -> None:
        """A few lines of schema can stand for an exponential number of cases."""
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise NotStrict("its schema is too large once its references and unions are expanded")

    def cases(self, schemas: Iterable[object], chain: int = 0) -> list[Case]:
        """The ways of satisfying all of `schemas`."""
        found: list[Case] = [[]]
        for schema in schemas:
            found = self._product(found, self._cases_of(schema, chain))
        return found

    def spend_on(self, case: Case) -> None:
        self.spend(sum(map(_weight, case)))

    def target(self, reference: object) -> Any:
        path = unquote(str(reference))
        if path != "#" and not path.startswith("#/"):
            raise NotStrict(f"its reference {quoted(path)} is not a path within the schema")
        self.spend(path.count("/"))
        node: Any = self._root
        try:
            for step in path.split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                node = node[int(step) if isinstance(node, list) else step]
        except (LookupError, TypeError, ValueError):
            raise NotStrict(f"its reference {quoted(path)} leads nowhere") from None
        return node

    def _cases_of(self, schema: object, chain: int) -> list[Case]:
        self.spend(_weight(schema))
        if isinstance(schema, bool):
            return [[]] if schema else []
        if not isinstance(schema, dict):
            raise NotStrict(f"it has {quoted(str(schema))} where a schema belongs")
        if chain > _LONGEST_CHAIN:
            raise NotStrict(f"its references and unions form a circle, or a chain of over {_LONGEST_CHAIN}")
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise NotStrict("it has a dynamic reference")
        if schema.get("not") in ({}, True):
            return []
        referred = [self.target(schema["$ref"])] if "$ref" in schema else []
        found = self._product([[schema]], self.cases(referred + part(schema, "allOf", list), chain + 1))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema and not only_requires(schema, keyword):
                branches = part(schema, keyword, list)
                found = self._product(found, [c for b in branches for c in self._cases_of(b, chain + 1)])
        return found

    def _product(self, left: list[Case], right: list[Case]) -> list[Case]:
        if len(left) * len(right) > _MAX_CASES:
            raise NotStrict(f"one of its unions has more than {_MAX_CASES:,} cases")
        self.spend(len(right) * sum(map(len, left)) + len(left) * sum(map(len, right)))
        return [one + other for one in left for other in right]


def _weight(schema: object) -> int:
    """What it costs to look at a schema, without those inside it."""
    if not isinstance(schema, dict):
        return 1
    return 1 + sum(len(value) for value in schema.values() if isinstance(value, list))


def only_requires(schema: Schema, keyword: str) -> bool:
    """Whether a union only says which properties to give, which a sentence says better than copies do."""
    declared = part(schema, "properties", dict)
    return all(
        isinstance(branch, dict)
        and branch.keys() == {"required"}
        and all(name in declared for name in required_by(branch))
        for branch in part(schema, keyword, list)
    )


def required_by(schema: Schema) -> list[str]:
    # Some servers write `"required": true` on a property, which today's JSON Schema gives no meaning.
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def part(schema: Schema, keyword: str, kind: type[Any]) -> Any:
    """A keyword's list or table, empty if it is absent."""
    if (value := schema.get(keyword)) is None:
        return kind()
    if not isinstance(value, kind):
        raise NotStrict(f"its {keyword!r} is not {'a list' if kind is list else 'an object'}")
    return value


def types_of(case: Case) -> list[str] | None:
    """The types that a value may have, or None if nothing is said or implied."""
    stated = [named for schema in case if (named := _named_types(schema))]
    if not stated:
        return [name for name, hints in _HINTS.items() if any(hints & s.keys() for s in case)] or None
    shared = [name for name in TYPES if all(name in named for named in stated)]
    return [name for name in shared if name != "integer" or "number" not in shared]


def values_of(case: Case) -> list[Any] | None:
    """The only values that are allowed, or None if they are not listed."""
    lists = [[schema["const"]] for schema in case if "const" in schema]
    lists += [part(schema, "enum", list) for schema in case if schema.get("enum") is not None]
    if not lists:
        return None
    # By their JSON, because Python holds 1 and True to be equal.
    first, *others = ({as_json(int(v) if type_of(v) == "integer" else v): v for v in vs} for vs in lists)
    stated = [named for schema in case if (named := _named_types(schema))]
    return [
        value
        for key, value in first.items()
        if all(key in other for other in others) and all(is_among(value, named) for named in stated)
    ]


def schemas_of_property(case: Case, name: str) -> list[Any]:
    found = []
    for schema in case:
        if name in (declared := part(schema, "properties", dict)):
            found.append(declared[name])
        elif schema.get("additionalProperties") is not None and not schema.get("patternProperties"):
            found.append(schema["additionalProperties"])
    return found


def is_closed(case: Case) -> bool:
    return any(
        (schema.get("additionalProperties") is False or schema.get("unevaluatedProperties") is False)
        and not schema.get("patternProperties")
        for schema in case
    )


def invites_more(case: Case) -> bool:
    """Whether an object asks for properties that it does not list, and does not merely tolerate them."""
    openings = ("additionalProperties", "patternProperties", "unevaluatedProperties", *_CONDITIONS)
    return not is_closed(case) and any(s.get(key) not in (None, False) for s in case for key in openings)


def tags_of(case: Case) -> frozenset[str]:
    """The properties that pick a union's member. Pydantic demands them even when they have a default."""
    rules = (schema["discriminator"] for schema in case if isinstance(schema.get("discriminator"), dict))
    return frozenset(name for rule in rules if isinstance(name := rule.get("propertyName"), str))


def is_tuple(case: Case) -> bool:
    return any("prefixItems" in schema or isinstance(schema.get("items"), list) for schema in case)


def _named_types(schema: Schema) -> set[str]:
    stated = schema.get("type")
    names: list[Any] = stated if isinstance(stated, list) else [stated]
    if not all(name in TYPES for name in names):
        return set()
    return {*names, "integer"} if "number" in names else set(names)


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
    return _charged(joined([*texts, stated and f"({stated})"]), unfolder)


def quote(case: Case, unfolder: Unfolder) -> str:
    """The schema of a value that travels as text, with whatever it refers to; empty if it says nothing."""
    parts = [kept for schema in case if (kept := {k: v for k, v in schema.items() if k not in _UNQUOTED})]
    if not parts:
        return ""
    text = _charged(as_json(parts[0] if len(parts) == 1 else {"allOf": parts}), unfolder)
    return ", where ".join([text, *_targets(parts, unfolder)])


def _targets(schemas: list[Any], unfolder: Unfolder) -> Iterator[str]:
    """What their references stand for, since the model is not shown the original's `$defs`."""
    pending, seen = list(_references(schemas)), set()
    while pending:
        if (reference := pending.pop()) not in seen:
            seen.add(reference)
            target = unfolder.target(reference)
            yield _charged(f"{reference} is {as_json(target)}", unfolder)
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


def _charged(text: str, unfolder: Unfolder) -> str:
    unfolder.spend(len(text) // _CHARACTERS_TO_A_STEP)
    return text
