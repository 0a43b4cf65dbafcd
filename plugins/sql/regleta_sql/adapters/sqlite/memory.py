"""Bounds the memory of one statement.

SQLite's heap limit holds for a whole process, the gateway's own store included. So a statement runs in the
gateway only with a limit on each value that is low enough to bound their sum. One that needs more runs
again in a process of its own, which has the heap limit.
"""

import re
import sqlite3
from collections.abc import Sequence
from typing import Any

MAX_VALUE_BYTES = 64_000_000
MAX_PROCESS_BYTES = 250_000_000

_IN_PROCESS_BYTES = 32_000_000
# The limit also applies to names and messages, which SQLite would cut.
_LEAST_VALUE_BYTES = 16_000
# These grow without looking at the limit.
_UNCHECKED = ("json_group_", "jsonb_group_")
# Past the limit these give NULL with no error, which a format of numbers alone never reaches.
_FORMATTING = ("printf(", "format(")
_FORMATS_NUMBERS = re.compile(
    r"\b(?:printf|format)\s*\(\s*'(?:[^%']|%%|%[-+ ,0]*+\d?\d?(?:\.\d\d?)?[defgix]){0,200}+'\s*,",
    re.IGNORECASE,
)

Program = Sequence[Sequence[Any]]
"""The rows of EXPLAIN: address, opcode, and the operands P1 to P5."""


class NeedsOwnProcess(Exception):
    """The statement has changed nothing, and may need more memory than it can have in the gateway."""


def limit_values(connection: sqlite3.Connection, sql: str, program: Program) -> None:
    """Each instruction leaves at most one value behind, so they share the memory equally."""
    share = _IN_PROCESS_BYTES // max(len(program), 1)
    called = [str(step[5]) for step in program if step[1].startswith(("Function", "PureFunc", "AggStep"))]
    formats = sum(name.startswith(_FORMATTING) for name in called)
    if (
        share < _LEAST_VALUE_BYTES
        or any(name.startswith(_UNCHECKED) for name in called)
        or (formats and formats > len(_FORMATS_NUMBERS.findall(sql)))
    ):
        raise NeedsOwnProcess
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, share)
