"""`$ref`, `allOf`, `anyOf` and `oneOf`, multiplied out into a list of plain cases."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from regleta.errors import quoted
from regleta.openai.forms import NotStrict, Schema

Case = list[Schema]
"""Schemas that all hold at once, and whose combining keywords have been dealt with."""

_MOST_STEPS = 200_000
_MOST_CASES = 1000
_LONGEST_CHAIN = 30


class Unfolder:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._steps = 0

    def spend(self, steps: int) -> None:
        """A few lines of schema can stand for an exponential number of cases."""
        self._steps += steps
        if self._steps > _MOST_STEPS:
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
        if len(left) * len(right) > _MOST_CASES:
            raise NotStrict(f"one of its unions has more than {_MOST_CASES:,} cases")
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
