"""Takes hidden columns out of a table's description, with all that is declared about them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from regleta_sql.domain.schema import Table

# Inside quotes, a name's own quote marks are doubled.
_QUOTE_MARKS = re.compile("[\"'`]+")


def mentioned(sql: str | None, names: Iterable[str]) -> list[str]:
    """The names that the text may use. It errs towards more, as when a string holds one."""
    text = _comparable(sql or "")
    return [name for name in names if (word := _comparable(name)) in text and _is_whole(word, text)]


def mentions(sql: str | None, names: Iterable[str]) -> bool:
    return bool(mentioned(sql, names))


def without_columns(table: Table, hidden: Collection[str]) -> Table:
    """The caller adds to `hidden` the columns that are computed from hidden ones, or refer to them."""
    if not hidden:
        return table
    gone = {name.casefold() for name in hidden}

    def shown(*texts: str | None) -> bool:
        return not any(mentions(text, hidden) for text in texts)

    return replace(
        table,
        columns=tuple(
            column if shown(column.comment) else replace(column, comment=None)
            for column in table.columns
            if column.name.casefold() not in gone
        ),
        # Part of a key is not a key.
        primary_key=table.primary_key if shown(*table.primary_key) else (),
        foreign_keys=tuple(key for key in table.foreign_keys if shown(*key.columns)),
        indexes=tuple(index for index in table.indexes if shown(*index.columns, index.where)),
        checks=tuple(filter(shown, table.checks)),
        comment=table.comment if shown(table.comment) else None,
    )


def _is_whole(word: str, text: str) -> bool:
    # A name that begins or ends with a quote mark runs into its own quotes, which may touch a keyword.
    pattern = rf"(?<![a-z_]){re.escape(word)}(?![a-z0-9_])"
    return not word or '"' in word or re.search(pattern, text) is not None


def _comparable(text: str) -> str:
    return _QUOTE_MARKS.sub('"', text.casefold())
