"""Which statements read a hidden table.

A statement does if it names one and the server locks that table on preparing it. The name alone may be a
column's or an alias, and the lock alone comes from a view, which stays readable.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import anyio

from regleta_sql.adapters.postgres.guard import CHANGES, QUERIES
from regleta_sql.adapters.postgres.session import Session
from regleta_sql.adapters.postgres.statements import Statement, Token, dotted_name
from regleta_sql.domain.errors import CatalogueClosed, UnknownName
from regleta_sql.domain.results import as_json
from regleta_sql.domain.schema import Hidden

_LINEAGES = """
    WITH RECURSIVE asked AS (
        SELECT oid, relname FROM pg_catalog.pg_class
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
          AND ($1::bool OR relname IN (SELECT json_array_elements_text($2::json)::name))
    ), parents(oid, name, relative) AS (
        SELECT oid, relname, oid FROM asked
        UNION SELECT oid, name, inhparent FROM parents JOIN pg_catalog.pg_inherits ON inhrelid = relative
    ), children(oid, name, relative) AS (
        SELECT oid, relname, oid FROM asked
        UNION SELECT oid, name, inhrelid FROM children JOIN pg_catalog.pg_inherits ON inhparent = relative
    )
    SELECT lineage.oid, name, nspname, relname
    FROM (TABLE parents UNION TABLE children) lineage JOIN pg_catalog.pg_class c ON c.oid = relative
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
"""
_LOCKED = "SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'"
_BEFORE_A_TABLE = frozenset({"from", "join", "table", "only", "into", "update", "using"})
_NAMES = """
    SELECT nspname, relname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY 1, 2
"""
_CATALOGUE_TABLES = """
    SELECT relname FROM pg_catalog.pg_class
    WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v')
      AND relname !~ '^pg_(timezone_|settings$)'
      AND relname IN (SELECT json_array_elements_text($1::json)::name)
"""
# These take or give a table by its number, or by its name in a string.
_CATALOGUE_NAMES = re.compile(r"information_schema|(to_)?reg(class|type)(in|out)?")
_CATALOGUE_FUNCTIONS = re.compile(
    r"pg_(get|stat_get|partition|relation|filenode|identify|describe|sequence)_\w+|pg_lock_status"
    r"|pg_(table|indexes|total_relation)_size|pg_(table|type)_is_visible|(obj|col)_description|format_type"
    r"|has_(table|column|any_column|sequence|type)_privilege|row_security_active|pgstat\w+|(record|array)_in"
)


async def table_names(session: Session) -> list[tuple[str, str]]:
    return [(schema, name) for schema, name in await session.rows(_NAMES)]


async def refuse_catalogue(statement: Statement, session: Session) -> None:
    """The catalogue has every table's definition, whatever the role's grants."""

    def system_names() -> list[str]:
        tokens = statement.tokens
        for index, token in enumerate(tokens):
            # PostgreSQL reads (x).f as f(x).
            called = tokens[index - 1].bare == "." or any(
                it.bare == "(" for it in tokens[index + 1 : index + 2]
            )
            # The schema itself spells a serial column's default as nextval('name'::regclass).
            in_nextval = index >= 5 and tokens[index - 5].name == "nextval" and tokens[index - 3].literal
            if _CATALOGUE_NAMES.fullmatch(token.name) and not (in_nextval and token.name == "regclass"):
                raise CatalogueClosed
            if called and _CATALOGUE_FUNCTIONS.fullmatch(token.name):
                raise CatalogueClosed
        return [token.name for token in tokens if token.name.startswith("pg_")]

    names = await anyio.to_thread.run_sync(system_names)
    if names and await session.rows(_CATALOGUE_TABLES, as_json(names)):
        raise CatalogueClosed


async def hidden_tables(session: Session, hidden: Hidden, names: set[str] | None = None) -> dict[int, str]:
    """Names by OID, of all hidden tables or of those among `names`.

    A table's partitions hide with it, and so does a partition's parent, which has its rows.
    """
    if not hidden:
        return {}
    rows = await session.rows(_LINEAGES, as_json(names is None), as_json(list(names or ())))
    return {oid: name for oid, name, schema, relative in rows if hidden.covers(schema, relative)}


async def named_by(statement: Statement, session: Session, hidden: Hidden) -> dict[int, str]:
    if not hidden:
        return {}
    names = await anyio.to_thread.run_sync(lambda: {token.name for token in statement.tokens})
    # In a single-byte encoding the server folds the case of letters beyond ASCII too.
    return await hidden_tables(session, hidden, names | {name.lower() for name in names})


async def refuse_if_read(statement: Statement, session: Session, named: dict[int, str]) -> None:
    """Call it once the statement is prepared."""
    # A table's row type shows its columns, and takes no lock.
    if named and (types := set(_types_cast_to(statement.tokens)) & set(named.values())):
        raise UnknownName("table", min(types))
    # Preparing a definition locks nothing, so there the name is enough.
    if named and statement.verb in QUERIES | CHANGES | {"explain", "show"}:
        locked = {oid for (oid,) in await session.rows(_LOCKED)}
        named = {oid: name for oid, name in named.items() if oid in locked}
    if named:
        refuse_if_apparent(statement, named)
        raise UnknownName("table", min(named.values()))


def _types_cast_to(tokens: list[Token]) -> Iterator[str]:
    casts = [False]
    for index, (before, token) in enumerate(pairwise(tokens), start=1):
        if token.bare == "(":
            casts.append(before.bare in ("cast", "treat"))
        elif token.bare == ")" and len(casts) > 1:
            casts.pop()
        elif before.bare == ":" == tokens[index - 2].bare or (before.bare == "as" and casts[-1]):
            yield dotted_name(tokens[index : index + 5], token.start).rpartition(".")[2]
        elif token.kind in ("string", "dollars"):
            yield before.name


def refuse_if_apparent(statement: Statement, named: dict[int, str]) -> None:
    """For a statement that failed, and so holds no locks: its own error would show that the table exists."""
    for index, (before, token) in enumerate(pairwise(statement.tokens), start=1):
        if before.bare in _BEFORE_A_TABLE:
            name = dotted_name(statement.tokens[index : index + 5], token.start)
            if name.rpartition(".")[2] in named.values():
                raise UnknownName("table", name)
