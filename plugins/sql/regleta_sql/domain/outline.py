"""A schema as text for a model: close to the DDL that it knows, and of a bounded size."""

from collections.abc import Iterable, Iterator

from regleta_sql.domain.schema import Dialect, Schema, Table

DEFINITIONS_SIZE = 60_000
NAMES_SIZE = 30_000


def outline(schema: Schema) -> str:
    """Tables in full while there is room, then by name alone, then as a count."""
    dialect, tables = schema.dialect, schema.tables
    defined = list(_within(DEFINITIONS_SIZE, (_definition(table, dialect) for table in tables)))
    others = tables[len(defined) :]
    named = list(_within(NAMES_SIZE, (f"{dialect.quote(table.name)}\n" for table in others)))

    parts = [f"-- Dialect: {dialect.name}. Tables and views: {len(tables)}.\n", *defined]
    if others:
        parts += [f"\n-- There is no room for the columns of the other {len(others)}:\n", *named]
    if unnamed := len(others) - len(named):
        parts.append(f"-- and {unnamed} more. Query the database's own catalogue to find them.\n")
    return "".join(parts)


def _within(room: int, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        room -= len(text)
        if room < 0:
            return
        yield text


def _definition(table: Table, dialect: Dialect) -> str:
    heading = f"{table.kind.upper()} {dialect.quote(table.name)}"
    if table.problem:
        return f"\n-- {heading} cannot be read: {table.problem}\n"
    members = ",\n  ".join(_members(table, dialect))
    return f"\nCREATE {heading} (\n  {members}\n);\n"


def _members(table: Table, dialect: Dialect) -> Iterator[str]:
    def listed(names: Iterable[str]) -> str:
        return f"({', '.join(map(dialect.quote, names))})"

    for column in table.columns:
        declared = f"{dialect.quote(column.name)} {column.type}".rstrip()
        yield declared if column.nullable else f"{declared} NOT NULL"
    if table.primary_key:
        yield f"PRIMARY KEY {listed(table.primary_key)}"
    for key in table.foreign_keys:
        reference = f"FOREIGN KEY {listed(key.columns)} REFERENCES {dialect.quote(key.target)}"
        yield f"{reference} {listed(key.target_columns)}" if key.target_columns else reference
