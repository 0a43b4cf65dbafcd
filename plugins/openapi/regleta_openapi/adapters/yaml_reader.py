"""YAML as OpenAPI means it: version 1.2, with only JSON's values.

PyYAML's loaders follow 1.1, where `no` is false and `2024-01-01` a date. Building the values from its
C parser's events avoids that, is faster, and lets nesting and aliases be bounded.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

MOST_VALUES = 5_000_000
DEEPEST = 200

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# A leading zero marks a code, such as 007, which would not survive as a number.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+|0o[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_CHARACTERS_PER_VALUE = 20


@dataclass
class _Collection:
    is_mapping: bool
    anchor: str | None
    values_before: int
    items: list[Any] = field(default_factory=list)


def read_yaml(text: str) -> Any:
    anchors: dict[str, tuple[Any, int]] = {}
    stack = [_Collection(False, None, 0)]
    values = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        parent, before = stack[-1], values
        if isinstance(event, yaml.ScalarEvent):
            is_key = parent.is_mapping and len(parent.items) % 2 == 0
            is_text = is_key or event.style or event.tag == "tag:yaml.org,2002:str"
            value, anchor = event.value if is_text else _scalar(event.value), event.anchor
            values += 1 + len(event.value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > DEEPEST:
                raise ValueError(f"it is nested more than {DEEPEST} deep")
            stack.append(_Collection(isinstance(event, yaml.MappingStartEvent), event.anchor, values))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
            value = _mapping(parent.items) if parent.is_mapping else parent.items
            anchor, before = parent.anchor, parent.values_before
            values += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"the alias *{event.anchor} names nothing that is complete before it")
            (value, size), anchor = anchors[event.anchor], None
            values += size
        else:
            continue
        if values > MOST_VALUES:
            raise ValueError(f"with its aliases expanded, it has more than {MOST_VALUES:,} values")
        if anchor:
            anchors[anchor] = value, values - before
        stack[-1].items.append(value)
    documents = [document for document in stack[0].items if document is not None]
    if len(documents) > 1:
        raise ValueError("it holds more than one document")
    return documents[0] if documents else None


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return finite(text) if _FLOAT.fullmatch(text) else text


def finite(digits: str) -> float | str:
    """JSON has no infinity, so a number too large for a float stays text."""
    return number if math.isfinite(number := float(digits)) else digits


def _mapping(items: list[Any]) -> dict[str, Any]:
    if any(isinstance(key, dict | list) for key in items[::2]):
        raise ValueError("a key is a list or a mapping; quote values such as {{name}}")
    mapping = dict(zip(map(str, items[::2]), items[1::2], strict=True))
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise ValueError("`<<` merges only mappings")
        mapping = other | mapping
    return mapping
