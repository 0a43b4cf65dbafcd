"""Which statements read a hidden table.

A statement does if it names one and the server locks that table on preparing it. The name alone may be a
column's or an alias, and the lock alone comes from a view, which stays readable.
"""

from itertools import pairwise

import anyio

from regleta_sql.adapters.postgres.guard import CHANGES, QUERIES
from regleta_sql.adapters.postgres.session import Session
from regleta_sql.adapters.postgres.statements import Statement
from regleta_sql.adapters.postgres.tokens import dotted_name
from regleta_sql.domain.errors import UnknownName
from regleta_sql.domain.hiding import Hidden
from regleta_sql.domain.values import as_json

_LINEAGES = """
    WITH RECURSIVE lineage(oid, name, ancestor) AS (
        SELECT oid, relname, oid FROM pg_catalog.pg_class
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
          AND ($1::bool OR relname IN (SELECT json_array_elements_text($2::json)::name))
        UNION
        SELECT oid, name, inhparent FROM lineage JOIN pg_catalog.pg_inherits ON inhrelid = ancestor
    )
    SELECT lineage.oid, name, nspname, relname
    FROM lineage JOIN pg_catalog.pg_class c ON c.oid = ancestor
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
"""
_LOCKED = "SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'"
_BEFORE_A_TABLE = frozenset({"from", "join", "table", "only", "into", "update", "using"})


async def hidden_tables(session: Session, hidden: Hidden, names: set[str] | None = None) -> dict[int, str]:
    """Names by OID, of all hidden tables or of those among `names`. A table's partitions hide with it."""
    if not hidden:
        return {}
    rows = await session.rows(_LINEAGES, as_json(names is None), as_json(list(names or ())))
    return {oid: name for oid, name, schema, ancestor in rows if hidden.covers(schema, ancestor)}


async def named_by(statement: Statement, session: Session, hidden: Hidden) -> dict[int, str]:
    if not hidden:
        return {}
    names = await anyio.to_thread.run_sync(lambda: {token.name for token in statement.tokens})
    # In a single-byte encoding the server folds the case of letters beyond ASCII too.
    return await hidden_tables(session, hidden, names | {name.lower() for name in names})


async def refuse_if_read(statement: Statement, session: Session, named: dict[int, str]) -> None:
    """Call it once the statement is prepared."""
    # Preparing a definition locks nothing, so there the name is enough.
    if named and statement.verb in QUERIES | CHANGES | {"explain", "show"}:
        locked = {oid for (oid,) in await session.rows(_LOCKED)}
        named = {oid: name for oid, name in named.items() if oid in locked}
    if named:
        refuse_if_apparent(statement, named)
        raise UnknownName("table", min(named.values()))


def refuse_if_apparent(statement: Statement, named: dict[int, str]) -> None:
    """For a statement that failed, and so holds no locks: its own error would show that the table exists."""
    for index, (before, token) in enumerate(pairwise(statement.tokens), start=1):
        if before.bare in _BEFORE_A_TABLE:
            name = dotted_name(statement.tokens[index : index + 5], token.start)
            if name.rpartition(".")[2] in named.values():
                raise UnknownName("table", name)
