"""Tables and JSON on stdout."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from regleta.logs import printable

_UNLIMITED_WIDTH = 100_000

Schema = dict[str, Any]


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    print(json.dumps(value, indent=2, ensure_ascii=False, default=to_jsonable_python))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    for row in rows:
        # Text, so that a description is never taken for markup.
        table.add_row(*(Text(printable(str(cell or ""))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def setting_rows(schema: Schema) -> Iterator[list[str]]:
    """Each setting's name, type, default and description."""
    definitions = schema.get("$defs", {})
    table = _resolved(schema, definitions)
    for name, field in table.get("properties", {}).items():
        if name in table.get("required", ()):
            default = "required"
        else:
            default = "" if field.get("default") is None else json.dumps(field["default"], ensure_ascii=False)
        yield [name, _type_of(field, definitions), default, field.get("description", "")]


def _resolved(field: Schema, definitions: Schema) -> Schema:
    found: Schema = definitions.get(field.get("$ref", "").rpartition("/")[2], field)
    return found


def _type_of(field: Schema, definitions: Schema) -> str:
    # Only one reference is followed, as a type may contain itself.
    if "$ref" in field:
        field, definitions = _resolved(field, definitions), {}
    if "enum" in field:
        return "|".join(map(str, field["enum"]))
    if choices := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(_type_of(each, definitions) for each in choices if each.get("type") != "null")
    if isinstance(items := field.get("items"), dict) and items:
        return f"array of {_type_of(items, definitions)}"
    if field.get("writeOnly"):
        return "secret"
    return str(field.get("format") or field.get("type", "any"))
