"""`hide_columns` rests on the role's grants. This finds the grants that would break it."""

import json

import anyio

from regleta_sql.adapters.postgres.session import Session
from regleta_sql.domain.results import as_json
from regleta_sql.domain.schema import Hidden

# One text, so that an unchanged schema is known without reading it.
_COLUMNS = """
    SELECT coalesce(json_agg(json_build_array(c.oid::int8, attnum, nspname, relname, attname)), '[]')::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    JOIN pg_catalog.pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
"""
# `withheld` grows from the hidden columns to all that has their values. Number 0 is a whole relation.
_WITHHELD = """
    WITH RECURSIVE withheld(relation, number) AS (
        SELECT (pair ->> 0)::oid, (pair ->> 1)::int FROM json_array_elements($1::json) pair
        UNION
        SELECT found.* FROM withheld, LATERAL (
            -- The same column of a parent or a partition
            SELECT theirs.attrelid, theirs.attnum::int
            FROM pg_inherits JOIN pg_attribute own ON (own.attrelid, own.attnum) = (relation, number)
            JOIN pg_attribute theirs ON theirs.attrelid IN (inhrelid, inhparent)
            WHERE relation IN (inhrelid, inhparent) AND theirs.attname = own.attname
            UNION ALL
            -- A generated column, whose dependency is its expression's from PostgreSQL 15 on
            SELECT relation, coalesce(adnum, objsubid) FROM pg_depend
            LEFT JOIN pg_attrdef e ON classid = 'pg_attrdef'::regclass AND e.oid = objid
            WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, relation, number)
              AND (adrelid = relation OR (classid = 'pg_class'::regclass AND objid = relation))
            UNION ALL
            -- A view. Its use of a whole row is recorded only in its tree.
            SELECT ev_class, 0 FROM pg_depend
            JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid AND ev_type = '1'
            WHERE (refclassid, refobjid) = ('pg_class'::regclass, relation) AND ev_class <> relation
              AND (number IN (0, refobjsubid) OR ev_action::text LIKE '%:varattno 0 %')
            UNION ALL
            -- A materialized view keeps what a function read with its owner's rights.
            SELECT ev_class, 0 FROM pg_class m JOIN pg_rewrite r ON ev_class = m.oid
            JOIN pg_depend ON (classid, objid) = ('pg_rewrite'::regclass, r.oid)
            WHERE m.relkind = 'm' AND refclassid = 'pg_proc'::regclass
            UNION ALL
            -- Rows that are stored by the column's value
            SELECT partrelid, 0 FROM pg_partitioned_table
            WHERE partrelid = relation AND (number = ANY (partattrs) OR 0 = ANY (partattrs))
            UNION ALL
            SELECT inhrelid, 0 FROM pg_inherits WHERE inhparent = relation AND number = 0
            UNION ALL
            SELECT indrelid, 0 FROM pg_index
            WHERE indrelid = relation AND indisclustered AND (number = ANY (indkey) OR 0 = ANY (indkey))
        ) found
    )
"""
_FINDINGS = f"""
    {_WITHHELD}, roles AS (
        SELECT oid, rolname, rolsuper FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
    ), columns AS (
        SELECT attrelid, attnum, attname, bool_or(number IN (0, attnum)) AS is_withheld
        FROM withheld JOIN pg_attribute ON attrelid = relation AND attnum > 0 AND NOT attisdropped
        GROUP BY 1, 2, 3
    )
    SELECT format('REVOKE SELECT ON %s FROM PUBLIC, %I;', attrelid::regclass, session_user) || coalesce(
        ' GRANT SELECT ('
        || string_agg(quote_ident(attname), ', ' ORDER BY attnum)
           FILTER (WHERE NOT is_withheld AND has_column_privilege(attrelid, attnum, 'SELECT'))
        || format(') ON %s TO %I;', attrelid::regclass, session_user), '')
    FROM columns GROUP BY attrelid HAVING bool_or(
        is_withheld AND EXISTS (SELECT FROM roles WHERE has_column_privilege(oid, attrelid, attnum, 'SELECT'))
    )
    UNION ALL
    SELECT format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC, %I;', p.oid::regprocedure, session_user)
    FROM pg_proc p
    WHERE prosecdef AND prokind <> 'p' AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
      AND EXISTS (SELECT FROM roles WHERE has_function_privilege(roles.oid, p.oid, 'EXECUTE'))
    UNION ALL
    -- NULL says that an index, perhaps through an expression, orders rows by a withheld column.
    SELECT NULL FROM withheld JOIN pg_index ON indrelid = relation
    WHERE indnatts > 1 AND (number = ANY (indkey) OR 0 = ANY (indkey))
    ORDER BY 1
"""
# Bitmap scans still use every index, and give rows in the table's order.
_NO_INDEX_ORDER = """
    SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off;
    SET LOCAL enable_bitmapscan = on; SET LOCAL enable_seqscan = on
"""


async def column_names(session: Session) -> list[tuple[str, str, str]]:
    [[text]] = await session.rows(_COLUMNS)
    return [
        (schema, table, name) for *_, schema, table, name in await anyio.to_thread.run_sync(json.loads, text)
    ]


class HiddenColumns:
    def __init__(self, hidden: Hidden) -> None:
        self._hidden = hidden
        self._matched = ("[]", "[]")

    async def secure(self, session: Session) -> list[str]:
        """Readies the transaction, and gives the statements without which the setting does not hold."""
        if not self._hidden.columns:
            return []
        # Compiling these queries would take longer than running them.
        await session.command("SET LOCAL jit = off")
        [[columns]] = await session.rows(_COLUMNS)
        known, matches = self._matched
        if columns != known:
            matches = await anyio.to_thread.run_sync(self._match, columns)
            self._matched = (columns, matches)
        findings = [finding for (finding,) in await session.rows(_FINDINGS, matches)]
        if None in findings:
            await session.command(_NO_INDEX_ORDER)
        return list(filter(None, findings))

    def _match(self, columns: str) -> str:
        return as_json([row[:2] for row in json.loads(columns) if self._hidden.covers_column(*row[2:])])
