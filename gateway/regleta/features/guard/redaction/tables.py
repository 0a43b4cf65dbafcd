"""The quick way through a whole JSON document: it is parsed, and its values are taken a column at a time.

The values under one key of many objects are a column too. Built-in functions then do the work for each value,
which is several times quicker than a walk in Python.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from operator import is_
from typing import Any

import pydantic_core

LONGEST_NAME = 100
SHORTEST_NUMBER = 4
COLUMN_LISTS = frozenset({"columns", "column_names", "columnNames", "cols", "fields", "headers"})
NAMING_KEYS = frozenset({"name", "Name", "key", "Key"})
GENERIC_KEYS = frozenset({"value", "Value", "values", "number", "default", "samples", "examples", "enum"})
"""Such a key says less than the name beside it, or than the key of the object that holds it."""

Change = Callable[[str, Iterable[str]], Mapping[str, str]]
"""Given a name and the texts under it, what those that change become."""
Column = Sequence[Any]

_SMALLEST_NUMBER = 10 ** (SHORTEST_NUMBER - 1)


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    write: Callable[[Any], str]
    ending: str

    @classmethod
    def of(cls, text: str) -> "Document | None":
        """Only if writing it gives the same text, so that its layout stays and no value is overlooked."""
        if not text.startswith(("{", "[")):
            return None
        body = text.rstrip()
        try:
            value = pydantic_core.from_json(body)
        except (ValueError, TypeError):
            return None
        write = next((it for it in _writers(body) if it(value) == body), None)
        return cls(value, write, text[len(body) :]) if write else None

    def rewritten(self, name: str, change: Change) -> str | None:
        """None if nothing changes."""
        [value] = _column(name, [self.value], change)
        return None if value is self.value else self.write(value) + self.ending


def compact(value: Any, indent: int | None = None) -> str:
    try:
        return pydantic_core.to_json(value, indent=indent).decode()
    except pydantic_core.PydanticSerializationError:  # It refuses half a surrogate pair, and deep nesting.
        return json.dumps(value, indent=indent)


def _writers(text: str) -> list[Callable[[Any], str]]:
    indent = len(text[2:10]) - len(text[2:10].lstrip(" ")) if text[1] == "\n" else None
    return [partial(compact, indent=indent), partial(json.dumps, indent=indent, ensure_ascii=text.isascii())]


def _column(name: str, values: Column, change: Change, header: Sequence[str] = ()) -> Column:
    """The same object if nothing changes. `header` names the cells of any rows in these values."""
    types = set(map(type, values))
    if len(types) > 1:
        return _by_group(values, map(type, values), lambda _, alike: _column(name, alike, change, header))
    if str in types:
        changed = change(name, values)
        return list(map(changed.get, values, values)) if changed else values
    if int in types or float in types:
        digits = {it: str(int(it)) for it in dict.fromkeys(values) if it >= _SMALLEST_NUMBER and it % 1 == 0}
        changed = change(name, digits.values())
        return [changed.get(digits.get(it, ""), it) for it in values] if changed else values
    if dict in types:
        return _by_group(values, map(tuple, values), partial(_objects, name, change))
    return _arrays(name, values, change, header) if list in types else values


def _by_group(values: Column, labels: Iterable[Hashable], rewrite: Callable[[Any, Column], Column]) -> Column:
    """Rewrites together the values that have the same label."""
    labels = list(labels)
    if labels.count(labels[0]) == len(labels):
        return rewrite(labels[0], values)
    groups: dict[Hashable, list[Any]] = defaultdict(list)
    for label, value in zip(labels, values, strict=True):
        groups[label].append(value)
    new = {label: rewrite(label, alike) for label, alike in groups.items()}
    if all(map(is_, new.values(), groups.values())):
        return values
    remaining = {label: iter(alike) for label, alike in new.items()}
    return [next(remaining[label]) for label in labels]


def _arrays(name: str, arrays: Column, change: Change, header: Sequence[str]) -> Column:
    items = list(chain.from_iterable(arrays))
    if header and set(map(type, items)) == {list}:
        new = _by_group(items, map(len, items), lambda _, rows: _rows(name, rows, change, header))
    else:
        new = _column(name, items, change)
    if new is items:
        return arrays
    remaining = iter(new)
    return [list(islice(remaining, len(it))) for it in arrays]


def _rows(name: str, rows: Column, change: Change, header: Sequence[str]) -> Column:
    columns = list(zip(*rows, strict=True))
    new = list(map(_column, chain(header, repeat(name)), columns, repeat(change)))
    return rows if all(map(is_, new, columns)) else list(map(list, zip(*new, strict=True)))


def _objects(outer: str, change: Change, keys: tuple[str, ...], objects: Column) -> Column:
    """They all have these keys."""

    def rewrite(context: tuple[str, tuple[str, ...]], alike: Column) -> Column:
        given, header = context
        names = [given or outer if key in GENERIC_KEYS else key[-LONGEST_NAME:] for key in keys]
        columns = list(zip(*map(dict.values, alike), strict=True))
        new = list(map(_column, names, columns, repeat(change), repeat(header)))
        if not (changed := change("", keys)) and all(map(is_, new, columns)):
            return alike
        new_keys = distinct_keys({key: changed[key] for key in keys if key in changed})
        shown = [new_keys.get(key, key) for key in keys]
        return list(map(dict, map(zip, repeat(shown), zip(*new, strict=True))))

    names_a_value = not (NAMING_KEYS.isdisjoint(keys) or GENERIC_KEYS.isdisjoint(keys))
    if names_a_value or not COLUMN_LISTS.isdisjoint(keys):
        return _by_group(objects, ((_given_name(it), _header(it)) for it in objects), rewrite)
    return rewrite(("", ()), objects)


def _given_name(item: object) -> str:
    """As in {"name": "DB_PASSWORD", "value": "..."}, or of a column."""
    if isinstance(item, dict):
        item = next((value for key, value in item.items() if key in NAMING_KEYS), "")
    return item[-LONGEST_NAME:] if isinstance(item, str) else ""


def _header(table: dict[str, Any]) -> tuple[str, ...]:
    lists = (value for key, value in table.items() if key in COLUMN_LISTS and isinstance(value, list))
    return tuple(map(_given_name, next(lists, ())))


def distinct_keys(changed: Mapping[str, str]) -> dict[str, str]:
    """Two keys that became alike would lose one of their values, so the later ones are numbered."""
    uses: dict[str, int] = defaultdict(int)
    distinct = {}
    for key, new in changed.items():
        uses[new] += 1
        distinct[key] = new if uses[new] == 1 else f"{new} ({uses[new]})"
    return distinct
