"""The failures that the plugin expects."""

from typing import Literal

_LONGEST_ECHO = 300


class SqlError(Exception):
    """A failure whose message is safe to show, and says what to change."""


class UnknownName(SqlError):
    """The statement names a table or column that the database does not have."""

    def __init__(self, kind: Literal["table", "column"], name: str, advice: str = "") -> None:
        """`name` is as the statement has it, with its qualifier if it has one, and without quotes."""
        super().__init__(kind, name, advice)
        self.kind = kind
        self.name = name
        self.advice = advice

    def __str__(self) -> str:
        return f"There is no {self.kind} {self.name[:200]!r}. {self.advice}".rstrip()


class QuotedName(UnknownName):
    """The database would read what was meant as a column's name as text."""

    def __init__(self, name: str) -> None:
        super().__init__("column", name)

    def __str__(self) -> str:
        return (
            f'Refused: this server would read "{self.name[:200]}" as text, not as a column. '
            "Names take backticks, and text takes single quotes."
        )


class ReplaceCascades(SqlError):
    def __str__(self) -> str:
        parent, child, upsert = self.args
        return (
            f"Refused: REPLACE deletes the old row of {parent}, and would delete or change the rows of "
            f"{child} that refer to it. Use UPDATE, or INSERT ... {upsert}."
        )


class CatalogueClosed(SqlError):
    """The statement reads the database's description of itself, which shows more than the caller may see."""

    def __str__(self) -> str:
        return "Refused: the database's own catalogue is closed here. Use list_tables and describe_table."


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def echoed(message: str) -> str:
    """For a database's own words, which may quote a whole statement or value."""
    return shortened(message, _LONGEST_ECHO)
