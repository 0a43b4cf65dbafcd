"""The failures that the plugin expects."""

from typing import Literal

from regleta_sql.domain.samples import shortened

_LONGEST_ECHO = 300


class SqlError(Exception):
    """A failure whose message is safe to show, and says what to change."""


class UnknownName(SqlError):
    """The statement names a table or column that the database does not have."""

    def __init__(self, kind: Literal["table", "column"], name: str) -> None:
        """`name` is as the statement has it, with its qualifier if it has one, and without quotes."""
        super().__init__(f"There is no {kind} {name[:200]!r}.")
        self.kind = kind
        self.name = name


def echoed(message: str) -> str:
    """For a database's own words, which may quote a whole statement or value."""
    return shortened(message, _LONGEST_ECHO)
