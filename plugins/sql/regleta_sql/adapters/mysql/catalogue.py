"""Every table's description from information_schema, and the privileges that the user does not need."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from regleta_sql.adapters.mysql.definition import Definition, members, quoted_names, read_definition
from regleta_sql.adapters.mysql.session import Session
from regleta_sql.domain.remarks import without_remarks_on
from regleta_sql.domain.schema import Column, ForeignKey, Hidden, Index, Schema, Table

SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")

_Rows = list[list[Any]]

_LONGEST_TYPE = 500
_ON_UPDATE = re.compile(r"on update \S+", re.IGNORECASE)

_READING = {"USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES"}
_WRITING = {"INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "INDEX", "REFERENCES", "CREATE VIEW"}
_NAME = r"(?:`[^`]*`|\"[^\"]*\"|[^ `\"])+"
# It stops before the grantee, after which a grant may show a password's hash.
_GRANT = re.compile(rf"GRANT (?P<privileges>[A-Z_ ,]+?) ON (?P<scope>(?:FUNCTION |PROCEDURE )?{_NAME}) TO ")
_COLUMNS = re.compile(r" \((?:`[^`]*`|[^)`])*\)")


def read_schema(session: Session, hidden: Hidden, database: str) -> Schema:
    tables = _by_table(session, "TABLES", "TABLE_TYPE, TABLE_COMMENT, TABLE_ROWS", "TABLE_SCHEMA, TABLE_NAME")
    columns = _by_table(
        session,
        "COLUMNS",
        "COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, COLUMN_COMMENT, EXTRA, "
        "GENERATION_EXPRESSION, COLLATION_NAME",
        "ORDINAL_POSITION",
    )
    indexes = _by_table(
        session, "STATISTICS", "INDEX_NAME, NON_UNIQUE, COLUMN_NAME", "INDEX_NAME, SEQ_IN_INDEX"
    )
    keys = _by_table(
        session,
        "KEY_COLUMN_USAGE",
        "CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, "
        "COLUMN_NAME, REFERENCED_COLUMN_NAME",
        "CONSTRAINT_NAME, ORDINAL_POSITION",
    )

    def describe(schema: str, name: str) -> Table:
        key = (schema, name)
        kind, comment, row_estimate = tables[key][0]
        is_view = kind == "VIEW"
        by_name = {index.name: index for index in _indexes(indexes[key])}
        primary = by_name.pop("PRIMARY", None)
        definition = Definition() if is_view else read_definition(session, schema, name)
        readable = {row[0].casefold() for row in columns[key]}
        return Table(
            name=name,
            kind="view" if is_view else "table",
            columns=tuple(_column(row, readable) for row in columns[key]),
            primary_key=primary.columns if primary else (),
            foreign_keys=tuple(_foreign_keys(keys[key], definition, hidden, database)),
            problem=None if columns[key] else "It refers to something that is gone, or may not be read.",
            schema=None if schema == database else schema,
            indexes=tuple(by_name.values()),
            # A view has no comment of its own: the server puts the word VIEW there.
            comment=None if is_view else comment or None,
            row_estimate=row_estimate,
            checks=tuple(definition.checks),
        )

    visible = sorted((key for key in tables if not hidden.covers(*key)), key=lambda key: key[0] != database)
    concealed = [name for _, name in tables.keys() - visible]
    return Schema(session.dialect, without_remarks_on(hidden, concealed, (describe(*key) for key in visible)))


def table_names(session: Session) -> list[tuple[str, str]]:
    return list(_by_table(session, "TABLES", "1", "TABLE_SCHEMA, TABLE_NAME"))


def _by_table(session: Session, view: str, fields: str, order: str) -> defaultdict[tuple[str, str], _Rows]:
    grouped = defaultdict(list)
    for schema, table, *row in session.fetch(
        f"SELECT TABLE_SCHEMA, TABLE_NAME, {fields} FROM information_schema.{view} "
        f"WHERE TABLE_SCHEMA NOT IN {SYSTEM_SCHEMAS} ORDER BY {order}"
    ):
        grouped[schema, table].append(row)
    return grouped


def _column(row: list[Any], readable: set[str]) -> Column:
    name, kind, nullable, default, comment, extra, generated, collation = row
    uses = {used.casefold() for used in quoted_names(generated or "")}
    details = _ON_UPDATE.findall(extra or "")
    if "INVISIBLE" in (extra or ""):
        details.append("left out of SELECT *")
    return Column(
        name,
        kind if len(kind) <= _LONGEST_TYPE else kind.partition("(")[0],
        nullable == "YES",
        # MariaDB spells the lack of a default as NULL, and puts quotes around a default that is that word.
        None if default == "NULL" else default,
        comment or None,
        values=members(kind),
        generated=generated if generated and uses <= readable else None,
        identity="AUTO_INCREMENT" if "auto_increment" in (extra or "") else None,
        collation=collation if collation and collation.endswith("_ci") else None,
        type_details="; ".join(details) or None,
    )


def _indexes(rows: _Rows) -> Iterator[Index]:
    for (name, non_unique), parts in groupby(rows, itemgetter(0, 1)):
        yield Index(name, tuple(column or "(expression)" for *_, column in parts), not int(non_unique))


def _foreign_keys(rows: _Rows, definition: Definition, hidden: Hidden, database: str) -> Iterator[ForeignKey]:
    for (name, schema, target), parts in groupby((row for row in rows if row[2]), itemgetter(0, 1, 2)):
        if not hidden.covers(schema, target):
            own, theirs = zip(*(part[3:] for part in parts), strict=True)
            yield ForeignKey(
                own,
                target,
                theirs,
                None if schema == database else schema,
                on_delete=definition.actions.get((name, "DELETE")),
                on_update=definition.actions.get((name, "UPDATE")),
            )


def excess(grants: Iterable[str], *, writable: bool) -> Iterator[str]:
    """A sentence for each line of SHOW GRANTS that gives too much."""
    needed = _READING | _WRITING if writable else _READING
    for line in grants:
        grant = _GRANT.match(_COLUMNS.sub("", line))
        if not grant:
            continue
        held = grant["privileges"].split(", ") + ["GRANT OPTION"] * ("WITH GRANT OPTION" in line)
        # On every database, even SELECT is too much: it reads the accounts' password hashes.
        allowed = {"USAGE", "SHOW DATABASES"} if grant["scope"] == "*.*" else needed
        if extra := [privilege for privilege in held if privilege not in allowed]:
            yield (
                f"The database user has {', '.join(extra)} on {grant['scope']}, "
                "which this mount does not need. Connect as a user with fewer privileges."
            )
