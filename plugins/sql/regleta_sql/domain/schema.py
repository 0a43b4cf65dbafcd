"""What a database holds, in terms that every engine shares, and what a mount hides of it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

# A name that is all in brackets is one in SQL Server's quotes, and no glob.
_WILDCARD = re.compile(r"[*?]|.\[.+\]|\[.+\].")


@dataclass(frozen=True)
class Dialect:
    name: str
    """With its version, as in `MariaDB 10.11`."""
    quote_mark: str = '"'

    def quote(self, identifier: str) -> str:
        mark = self.quote_mark
        return mark + identifier.replace(mark, mark * 2) + mark


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool
    default: str | None = None
    comment: str | None = None
    values: tuple[str, ...] = ()
    """The members of its enum or set."""
    generated: str | None = None
    """The expression that computes it."""
    identity: str | None = None
    """How the database numbers it, in the engine's words."""
    collation: str | None = None
    """Only one that ignores case."""
    type_details: str | None = None
    """What its domain, composite or other named type declares."""


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    """Empty when the key refers to the target's primary key without naming it."""
    target_schema: str | None = None
    on_delete: str | None = None
    on_update: str | None = None


@dataclass(frozen=True)
class Index:
    name: str
    columns: tuple[str, ...]
    """Names, or the text of an expression."""
    unique: bool = False
    where: str | None = None
    """The condition of a partial index."""


@dataclass(frozen=True)
class Table:
    name: str
    kind: Literal["table", "view", "materialized view"]
    columns: tuple[Column, ...] = ()
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    problem: str | None = None
    """Why it cannot be read, as with a view of a table that was dropped."""
    schema: str | None = None
    """None where a query finds the table by its name alone."""
    indexes: tuple[Index, ...] = ()
    """Other than the primary key's."""
    comment: str | None = None
    row_estimate: int | None = None
    checks: tuple[str, ...] = ()
    """The conditions of its own and its columns' CHECK constraints."""


@dataclass(frozen=True)
class Schema:
    dialect: Dialect
    tables: tuple[Table, ...]


@dataclass(frozen=True)
class Hidden:
    """`hide` and `hide_columns`: what stays out of the schema and is refused in statements."""

    patterns: tuple[str, ...] = ()
    """Globs, in any letter case, on a table's name or on `schema.name`."""
    columns: tuple[str, ...] = ()
    """Globs, in any letter case, on `table.column` or on `schema.table.column`."""

    def __bool__(self) -> bool:
        return bool(self.patterns or self.columns)

    def covers(self, schema: str, table: str) -> bool:
        spellings = (table.casefold(), f"{schema}.{table}".casefold())
        return any(
            _matches(name, pattern) for pattern in map(str.casefold, self.patterns) for name in spellings
        )

    def covers_column(self, schema: str, table: str, column: str) -> bool:
        return any(_names_column(entry, schema, table, column) for entry in self.columns)

    def unmatched_columns(self, columns: Collection[tuple[str, str, str]]) -> list[str]:
        """The entries that match none of these, each a schema, a table and a name.

        `*.emial` is as likely a slip as `staff.emial`, so only a wildcard in the column's part excuses one.
        """
        return [
            entry
            for entry in self.columns
            if not _WILDCARD.search(entry.rpartition(".")[2])
            and not any(_names_column(entry, *column) for column in columns)
        ]

    def unmatched(self, tables: Iterable[tuple[str, str]]) -> list[str]:
        """The entries without a wildcard that name none of these tables, each a schema and a name."""
        known = {name.casefold() for schema, table in tables for name in (table, f"{schema}.{table}")}
        return [
            entry for entry in self.patterns if not _WILDCARD.search(entry) and entry.casefold() not in known
        ]


def _names_column(entry: str, schema: str, table: str, column: str) -> bool:
    entry, table, column = entry.casefold(), table.casefold(), column.casefold()
    tables = (table, f"{schema.casefold()}.{table}")
    # A name may have dots of its own, so any dot may be the one before the column.
    return any(
        _matches(column, entry[dot + 1 :]) and any(_matches(name, entry[:dot]) for name in tables)
        for dot, character in enumerate(entry)
        if character == "."
    )


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
