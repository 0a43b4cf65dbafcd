"""What a database holds, in terms that every engine shares."""

from dataclasses import dataclass
from typing import Literal

Engine = Literal["sqlite", "postgres", "mysql"]


@dataclass(frozen=True)
class Dialect:
    engine: Engine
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


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    """Empty when the key refers to the target's primary key without naming it."""
    target_schema: str | None = None


@dataclass(frozen=True)
class Index:
    name: str
    columns: tuple[str, ...]
    """Names, or the text of an expression."""
    unique: bool = False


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


@dataclass(frozen=True)
class Schema:
    dialect: Dialect
    tables: tuple[Table, ...]
