"""Tables by name: how one is written, which one a name means, and what a wrong name may have meant."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.schema import Dialect, Table

_MOST_SUGGESTIONS = 5
_MOST_LISTED = 20
_LONGEST_NAME = 200
_QUOTE_MARKS = re.compile(r"""["`'\[\]]""")


def dotted(*parts: str | None) -> str:
    return ".".join(filter(None, parts))


def full_name(table: Table) -> str:
    return dotted(table.schema, table.name)


def sql_name(table: Table, dialect: Dialect) -> str:
    return dotted(table.schema and dialect.quote(table.schema), dialect.quote(table.name))


def find_table(tables: Sequence[Table], name: str) -> Table | None:
    """By its exact name, or else whatever its quotes and letter case, with or without its schema."""
    loose = _loose(name)
    qualifier, _, last = loose.rpartition(".")
    # Tables of the default schema do not record its name, so any qualifier that is not another's may be it.
    in_default = qualifier not in {_loose(table.schema) for table in tables if table.schema}
    found = (
        [table for table in tables if full_name(table) in (name, _QUOTE_MARKS.sub("", name))]
        or [table for table in tables if _loose(full_name(table)) == loose]
        or [table for table in tables if _loose(table.name) == loose]
        or [table for table in tables if in_default and _loose(full_name(table)) == last]
    )
    found = [table for table in found if full_name(table) == name] or found
    if len(found) > 1:
        raise SqlError(f"Several tables have that name. Choose one: {listed(map(full_name, found))}.")
    return found[0] if found else None


def correction(error: UnknownName, sql: str, tables: Sequence[Table]) -> str:
    """What to try in place of the name that `sql` got wrong."""
    wrong = error.name.rpartition(".")[2][:_LONGEST_NAME]
    if error.kind == "table":
        if nearest := _nearest(wrong, ((table.name, full_name(table)) for table in tables)):
            return f"The nearest: {nearest}."
        return f"The tables: {listed(map(full_name, tables)) or 'none'}. list_tables searches them."

    in_sql = set(re.findall(r"\w+", sql.casefold()))
    used = [table for table in tables if in_sql.issuperset(re.findall(r"\w+", table.name.casefold()))]
    if nearest := _nearest(wrong, _columns(used)):
        return f"The nearest: {nearest}."
    present, elsewhere = listed(shown for _, shown in _columns(used)), _nearest(wrong, _columns(tables))
    sentences = [
        present and f"The statement's tables have: {present}.",
        elsewhere and f"The nearest in other tables: {elsewhere}.",
        "describe_table lists a table's columns.",
    ]
    return " ".join(filter(None, sentences))


def nearest_tables(wrong: str, tables: Sequence[tuple[str, str]]) -> str:
    """A sentence for whoever wrote the config. Each table is a schema and a name."""
    several = "." in wrong or len({schema for schema, _ in tables}) > 1
    shown = [(name, dotted(schema if several else None, name)) for schema, name in tables]
    if nearest := _nearest(_loose(wrong).rpartition(".")[2][:_LONGEST_NAME], shown):
        return f"The nearest: {nearest}."
    return f"The tables: {listed(name for _, name in shown) or 'none'}."


def nearest_columns(wrong: str, columns: Sequence[tuple[str, str, str]]) -> str:
    """Likewise. Each column is a schema, a table and a name."""
    shown = [(name, dotted(table, name)) for _, table, name in columns]
    if nearest := _nearest(_loose(wrong).rpartition(".")[2][:_LONGEST_NAME], shown):
        return f"The nearest: {nearest}."
    return f"The columns: {listed(name for _, name in shown) or 'none'}."


def listed(names: Iterable[str], most: int = _MOST_LISTED) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def _columns(tables: Iterable[Table]) -> list[tuple[str, str]]:
    return [
        (column.name, dotted(full_name(table), column.name)) for table in tables for column in table.columns
    ]


def _nearest(wrong: str, candidates: Iterable[tuple[str, str]]) -> str:
    """Each candidate is a name to compare, and the way to show it."""
    shown_as = defaultdict(list)
    for name, shown in candidates:
        shown_as[name.casefold()].append(shown)
    wrong = wrong.casefold()
    close = get_close_matches(wrong, shown_as, _MOST_SUGGESTIONS)
    containing = [name for name in shown_as if wrong in name and name not in close]
    return ", ".join([shown for name in close + containing for shown in shown_as[name]][:_MOST_SUGGESTIONS])


def _loose(name: str) -> str:
    return _QUOTE_MARKS.sub("", name).strip().casefold()
