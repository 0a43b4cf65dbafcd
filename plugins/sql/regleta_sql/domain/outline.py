"""A schema as text for a model: close to the DDL that it knows, with sample values, of a bounded size."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from regleta_sql.domain.errors import shortened
from regleta_sql.domain.names import dotted, sql_name
from regleta_sql.domain.results import as_json
from regleta_sql.domain.schema import Column, Dialect, Schema, Table

Samples = Mapping[str, list[object]]
"""By column name."""

_VALUES_PER_COLUMN = 3
_LONGEST_VALUE = 60
_BINARY = re.compile(r"blob|bytea|binary|geometry|geography|(?<!ts)vector", re.IGNORECASE)
# Samples reach a model without its having asked for them.
_SECRET = re.compile(
    r"passw|passphrase|pwd|secret|token|hash|salt|credential|(api|private)_?key", re.IGNORECASE
)

DEFINITIONS_SIZE = 60_000
NAMES_SIZE = 30_000

_LONGEST_REMARK = 500
_LONGEST_DECLARATION = 2000
_MOST_CHECKS = 200


def worth_sampling(column: Column) -> bool:
    return not _BINARY.search(column.type) and not _SECRET.search(column.name)


def pick_values(values: Iterable[object]) -> list[object]:
    distinct = dict.fromkeys(_brief(value) for value in values if value is not None)
    return list(distinct)[:_VALUES_PER_COLUMN]


def _brief(value: object) -> object:
    if isinstance(value, list | dict):
        value = as_json(value)
    return shortened(value, _LONGEST_VALUE) if isinstance(value, str) else value


def one_of(values: Sequence[str]) -> str | None:
    literals = ("'" + value.replace("'", "''") + "', " for value in values)
    shown = list(_within(_LONGEST_DECLARATION, literals))
    more = f" and {len(values) - len(shown)} more" if len(shown) < len(values) else ""
    return f"one of {''.join(shown).removesuffix(', ')}{more}" if values else None


def outline(schema: Schema, samples: Mapping[Table, Samples]) -> str:
    heading = f"-- Dialect: {schema.dialect.name}. Tables and views: {len(schema.tables)}.\n"
    return heading + _body(schema.tables, schema.dialect, samples)


def briefing(schema: Schema, needed: Sequence[Table], samples: Mapping[Table, Samples]) -> str:
    heading = f"-- Dialect: {schema.dialect.name}. Tables and views: {len(needed)} of {len(schema.tables)}.\n"
    return heading + _body(needed, schema.dialect, samples)


def _body(tables: Sequence[Table], dialect: Dialect, samples: Mapping[Table, Samples]) -> str:
    """Tables in full while there is room, then by name alone, then as a count."""
    definitions = (_definition(table, dialect, samples.get(table, {})) for table in tables)
    parts = list(_within(DEFINITIONS_SIZE, definitions))
    others = tables[len(parts) :]
    if others and samples:
        # A table's columns are worth more than another's values.
        return _body(tables, dialect, {})
    named = list(_within(NAMES_SIZE, (f"{sql_name(table, dialect)}\n" for table in others)))
    if others:
        parts += [f"\n-- No room for the columns of the other {len(others)}; use describe_table:\n", *named]
    if unnamed := len(others) - len(named):
        parts.append(f"-- and {unnamed} more. list_tables searches them all.\n")
    return "".join(parts)


def _within(room: int, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        room -= len(text)
        if room < 0:
            return
        yield text


def _definition(table: Table, dialect: Dialect, samples: Samples) -> str:
    name = sql_name(table, dialect)
    heading = f"{table.kind.upper()} {name}"
    if table.problem:
        return f"\n-- {heading} cannot be read: {_one_line(table.problem)}\n"
    members = [_column(column, dialect, samples.get(column.name)) for column in table.columns]
    members += [(key, "") for key in _keys(table, dialect)]
    members += [(f"CHECK ({_declared(check)})", "") for check in table.checks[:_MOST_CHECKS]]
    size = None if table.row_estimate is None else f"rows: about {table.row_estimate:,}"
    more = f"{len(table.checks) - _MOST_CHECKS} more checks" if table.checks[_MOST_CHECKS:] else None
    lines = [f"CREATE {heading} ({_remark(_one_line(table.comment), size, more)}"]
    for number, (member, remark) in enumerate(members, start=1):
        lines.append(f"  {member}{',' if number < len(members) else ''}{remark}")
    lines.append(");")
    names = {column.name for column in table.columns}
    for index in table.indexes:
        parts = ", ".join(dialect.quote(part) if part in names else _declared(part) for part in index.columns)
        kind = "UNIQUE INDEX" if index.unique else "INDEX"
        where = f" WHERE {_declared(index.where)}" if index.where else ""
        lines.append(f"CREATE {kind} {dialect.quote(index.name)} ON {name} ({parts}){where};")
    return "\n" + "\n".join(lines) + "\n"


def _column(column: Column, dialect: Dialect, values: list[object] | None) -> tuple[str, str]:
    parts = [
        dialect.quote(column.name),
        column.type,
        None if column.nullable else "NOT NULL",
        column.default and f"DEFAULT {_one_line(column.default)}",
        column.generated and f"GENERATED ALWAYS AS ({_declared(column.generated)})",
        column.identity,
    ]
    examples = f"e.g. {', '.join(map(as_json, values))}" if values else None
    notes = [
        _one_line(column.comment),
        # MySQL's type may list them itself.
        None if column.type.endswith("')") else one_of(column.values),
        column.type_details and _declared(column.type_details),
        column.collation and "ignores case",
    ]
    return " ".join(filter(None, parts)), _remark(*notes, examples)


def _keys(table: Table, dialect: Dialect) -> Iterator[str]:
    def listed(names: Iterable[str]) -> str:
        return f"({', '.join(map(dialect.quote, names))})"

    if table.primary_key:
        yield f"PRIMARY KEY {listed(table.primary_key)}"
    for key in table.foreign_keys:
        target = dotted(key.target_schema and dialect.quote(key.target_schema), dialect.quote(key.target))
        parts = [
            f"FOREIGN KEY {listed(key.columns)} REFERENCES {target}",
            listed(key.target_columns) if key.target_columns else None,
            key.on_delete and f"ON DELETE {key.on_delete}",
            key.on_update and f"ON UPDATE {key.on_update}",
        ]
        yield " ".join(filter(None, parts))


def _remark(*notes: str | None) -> str:
    text = " ".join("; ".join(filter(None, notes)).splitlines())
    return text and f" -- {text}"


def _declared(text: str) -> str:
    return _one_line(text, _LONGEST_DECLARATION)


def _one_line(text: str | None, longest: int = _LONGEST_REMARK) -> str:
    return shortened(" ".join((text or "").splitlines()), longest)
