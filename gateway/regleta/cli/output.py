"""Tables and JSON on stdout."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from regleta.logs import printable

_UNLIMITED_WIDTH = 100_000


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


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}Z" if moment else ""
