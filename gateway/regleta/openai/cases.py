"""What the schemas of one case say when they are taken together."""

from typing import Any

from regleta.openai.forms import TYPES, Schema, is_among, type_of
from regleta.openai.unfolding import Case, part
from regleta.openai.wording import as_json

OBJECT_KEYWORDS = frozenset(
    {"properties", "additionalProperties", "patternProperties", "unevaluatedProperties", "required"}
    | {"then", "else", "dependencies", "dependentRequired", "dependentSchemas"}
)
_HINTS = {
    "object": {"properties", "additionalProperties", "patternProperties"},
    "array": {"items", "prefixItems"},
}
_CONDITIONS = ("then", "else", "dependencies", "dependentRequired", "dependentSchemas")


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
