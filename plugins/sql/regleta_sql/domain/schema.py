"""What a database holds, in terms that every engine shares."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dialect:
    name: str
    quote_mark: str = '"'

    def quote(self, identifier: str) -> str:
        mark = self.quote_mark
        return mark + identifier.replace(mark, mark * 2) + mark


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    target: str
    target_columns: tuple[str, ...]
    """Empty when the key refers to the target's primary key without naming it."""


@dataclass(frozen=True)
class Table:
    name: str
    kind: Literal["table", "view"]
    columns: tuple[Column, ...] = ()
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    problem: str | None = None
    """Why it cannot be read, as with a view of a table that was dropped."""


@dataclass(frozen=True)
class Schema:
    dialect: Dialect
    tables: tuple[Table, ...]
