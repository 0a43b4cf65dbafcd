"""OpenAI's limits on one strict schema."""

from collections.abc import Iterator

from regleta.openai.forms import NotStrict, Schema

_LEVELS = 10
_PROPERTIES = 5000
_ENUM_VALUES = 1000
_CHARACTERS = 120_000
_LONG_ENUM, _LONG_ENUM_CHARACTERS = 250, 15_000


def check_level(level: int) -> None:
    """OpenAI does not say whether an array is a level, so here it is one."""
    _check(level, _LEVELS, "levels of nesting")


def check_limits(strict: Schema) -> None:
    nodes = list(_nodes(strict))
    names = [name for node in nodes for name in node.get("properties", ())]
    enums = [[str(value) for value in node["enum"]] for node in nodes if "enum" in node]
    if any(mark in name for name in names for mark in '"\n\r'):
        raise NotStrict("one of its property names has a double quote or a line break")
    _check(len(names), _PROPERTIES, "properties")
    _check(sum(map(len, enums)), _ENUM_VALUES, "enum values")
    words = [*names, *strict.get("$defs", ()), *(value for enum in enums for value in enum)]
    _check(sum(map(len, words)), _CHARACTERS, "characters of names and enum values")
    for enum in enums:
        if any(mark in value for value in enum for mark in '"\n\r'):
            raise NotStrict("one of its enum or const values has a double quote or a line break")
        if len(enum) > _LONG_ENUM:
            _check(
                sum(map(len, enum)),
                _LONG_ENUM_CHARACTERS,
                f"characters in an enum of over {_LONG_ENUM} values",
            )


def _check(count: int, most: int, what: str) -> None:
    if count > most:
        raise NotStrict(f"it has more than {most:,} {what}")


def _nodes(node: Schema) -> Iterator[Schema]:
    yield node
    inner = [*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())]
    for child in inner + ([node["items"]] if "items" in node else []):
        yield from _nodes(child)
