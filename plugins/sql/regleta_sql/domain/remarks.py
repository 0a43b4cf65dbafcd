"""Keeps the names of what is hidden out of the comments on what is not."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from regleta_sql.domain.hiding import mentions
from regleta_sql.domain.schema import Hidden, Table


def without_remarks_on(
    hidden: Hidden, hidden_tables: Collection[str], tables: Iterable[Table]
) -> tuple[Table, ...]:
    """Another table's column counts as `table.column`, and on a view by its name alone."""
    if not hidden:
        return tuple(tables)
    names = [*hidden_tables, *(".".join(entry.split(".")[-2:]) for entry in hidden.columns)]
    on_views = [*names, *(entry.rpartition(".")[2] for entry in hidden.columns)]
    return tuple(_without(names if table.kind == "table" else on_views, table) for table in tables)


def _without(names: Collection[str], table: Table) -> Table:
    def kept(text: str | None) -> str | None:
        return None if text and mentions(text, names) else text

    columns = (
        replace(column, comment=kept(column.comment), type_details=kept(column.type_details))
        if column.comment or column.type_details
        else column
        for column in table.columns
    )
    return replace(table, comment=kept(table.comment), columns=tuple(columns))
