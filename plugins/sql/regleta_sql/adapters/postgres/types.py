"""What the database's own types declare: enums, domains, composites and ranges, also inside one another."""

from dataclasses import dataclass, replace

from regleta_sql.adapters.postgres.session import Session
from regleta_sql.domain.errors import shortened
from regleta_sql.domain.outline import one_of
from regleta_sql.domain.schema import Column

# A table's row type is left out: the table may be hidden.
_TYPES = """
    SELECT t.oid, format_type(t.oid, NULL), t.typtype,
           coalesce(r.rngsubtype, nullif(t.typbasetype, 0), t.typelem),
           format_type(coalesce(r.rngsubtype, t.typbasetype), t.typtypmod), t.typnotnull, t.typdefault,
           obj_description(t.oid, 'pg_type'),
           (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
           (SELECT string_agg(pg_get_constraintdef(oid, true), ' ' ORDER BY conname)
            FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'),
           (SELECT json_agg(json_build_array(
                quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), atttypid::bigint,
                col_description(attrelid, attnum)
            ) ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
    FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
    LEFT JOIN pg_range r ON r.rngtypid = t.oid
    LEFT JOIN pg_type element ON element.oid = t.typelem
    LEFT JOIN pg_class c ON c.oid = coalesce(nullif(t.typrelid, 0), element.typrelid)
    WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' AND coalesce(c.relkind, 'c') = 'c'
"""
_LONGEST_DETAILS = 2000
_MOST_NESTED = 20


@dataclass(frozen=True)
class _Type:
    name: str
    kind: str
    inner: int
    """What an array, domain or range is made of."""
    inner_name: str
    required: bool
    default: str | None
    comment: str | None
    labels: list[str] | None
    checks: str | None
    fields: list[tuple[str, int, str | None]] | None


@dataclass(frozen=True)
class _Declared:
    values: tuple[str, ...] = ()
    details: str | None = None
    is_citext: bool = False


class Types:
    def __init__(self, types: dict[int, _Type]) -> None:
        self._types = types
        self._declared: dict[int, _Declared] = {}

    def applied(self, column: Column, oid: int) -> Column:
        """The column, with what its type declares."""
        if oid not in self._types:
            return column
        declared = self._resolve(oid, 0)
        return replace(
            column,
            default=column.default or self._types[oid].default,
            values=declared.values,
            type_details=declared.details,
            collation="citext" if declared.is_citext else column.collation,
        )

    def _resolve(self, oid: int, depth: int) -> _Declared:
        if oid not in self._types or depth > _MOST_NESTED:
            return _Declared()
        if oid not in self._declared:
            own = self._types[oid]
            inner = self._resolve(own.inner, depth + 1)
            is_citext = own.name.rpartition(".")[2] == "citext"
            notes = [self._definition(own, depth), None if is_citext else own.comment, inner.details]
            self._declared[oid] = _Declared(
                tuple(own.labels or inner.values),
                shortened("; ".join(filter(None, notes)), _LONGEST_DETAILS) or None,
                is_citext or inner.is_citext,
            )
        return self._declared[oid]

    def _definition(self, own: _Type, depth: int) -> str | None:
        match own.kind:
            case "d":
                parts = [f"{own.name} is {own.inner_name}", "NOT NULL" if own.required else None, own.checks]
                return " ".join(filter(None, parts))
            case "r":
                return f"{own.name} is a range of {own.inner_name}"
            case "c":
                fields = (self._field(*field, depth) for field in own.fields or ())
                return f"{own.name} has the fields ({', '.join(fields)})"
        return None

    def _field(self, definition: str, oid: int, comment: str | None, depth: int) -> str:
        declared = self._resolve(oid, depth + 1)
        notes = "; ".join(filter(None, [comment, one_of(declared.values), declared.details]))
        return f"{definition} [{notes}]" if notes else definition


async def read_types(session: Session) -> Types:
    return Types({oid: _Type(*fields) for oid, *fields in await session.rows(_TYPES)})
