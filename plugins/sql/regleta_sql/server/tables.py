"""Tables as the JSON of `list_tables` and `describe_table`. What a table lacks is left out."""

from collections.abc import Sequence
from typing import Any

from regleta_sql.application.catalogue import Description
from regleta_sql.domain.names import dotted, full_name, sql_name
from regleta_sql.domain.samples import shortened
from regleta_sql.domain.schema import Table

_COLUMNS_IN_A_LIST = 30
_COMMENT_IN_A_LIST = 200
_LONGEST_TEXT = 1000
_MOST_REFERENCES = 100


def listing(tables: Sequence[Table], most: int, *, with_columns: bool) -> dict[str, Any]:
    entries = [_summary(table, _COMMENT_IN_A_LIST) for table in tables[:most]]
    if with_columns:
        for entry, table in zip(entries, tables, strict=False):
            names = [column.name for column in table.columns]
            entry |= _present(
                columns=names[:_COLUMNS_IN_A_LIST] or None,
                more_columns=len(names[_COLUMNS_IN_A_LIST:]) or None,
            )
    return {"tables": entries, "total": len(tables), "truncated": len(tables) > most}


def described(description: Description) -> dict[str, Any]:
    table, references = description.table, description.referenced_by
    return {
        **_summary(table, _LONGEST_TEXT),
        "sql_name": sql_name(table, description.dialect),
        "dialect": description.dialect.name,
        "columns": [
            _present(
                name=column.name,
                type=column.type,
                nullable=column.nullable,
                default=column.default and shortened(column.default, _LONGEST_TEXT),
                comment=column.comment and shortened(column.comment, _LONGEST_TEXT),
                samples=description.samples.get(column.name) or None,
            )
            for column in table.columns
        ],
        "primary_key": list(table.primary_key),
        "foreign_keys": [
            {
                "columns": list(key.columns),
                "table": dotted(key.target_schema, key.target),
                "references": list(key.target_columns),
            }
            for key in table.foreign_keys
        ],
        "referenced_by": [
            {
                "table": full_name(reference.source),
                "columns": list(reference.key.columns),
                "references": list(reference.key.target_columns or table.primary_key),
            }
            for reference in references[:_MOST_REFERENCES]
        ],
        **_present(more_referenced_by=len(references[_MOST_REFERENCES:]) or None),
        "indexes": [
            {"name": index.name, "columns": list(index.columns), "unique": index.unique}
            for index in table.indexes
        ],
    }


def _summary(table: Table, longest_comment: int) -> dict[str, Any]:
    return _present(
        name=full_name(table),
        kind=table.kind,
        row_estimate=table.row_estimate,
        comment=table.comment and shortened(table.comment, longest_comment),
        problem=table.problem,
    )


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
