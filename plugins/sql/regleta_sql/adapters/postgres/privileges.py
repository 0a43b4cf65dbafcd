"""What the role can do beyond the mount's needs."""

from regleta_sql.adapters.postgres.hiding import hidden_tables
from regleta_sql.adapters.postgres.session import Session
from regleta_sql.domain.hiding import Hidden

_ROLE = """
    SELECT rolname, rolsuper, rolcreaterole, rolcreatedb, rolreplication, rolbypassrls
    FROM pg_roles WHERE rolname = current_user
"""
_ATTRIBUTES = ("create roles", "create databases", "replicate the server", "bypass row security")
_MEMBERSHIPS = """
    SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'MEMBER') AND (rolsuper OR rolname IN (
        'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'
    )) ORDER BY 1
"""
_TABLES = """
    SELECT c.oid, c.oid::regclass::text, has_any_column_privilege(c.oid, 'SELECT'),
           has_any_column_privilege(c.oid, 'INSERT, UPDATE') OR has_table_privilege(c.oid, 'DELETE, TRUNCATE')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND has_schema_privilege(n.oid, 'USAGE')
    ORDER BY 2
"""
_SCHEMAS = """
    SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND has_schema_privilege(oid, 'CREATE')
    ORDER BY 1
"""
_NAMES_SHOWN = 3


async def excess_privileges(session: Session, hidden: Hidden, *, writable: bool) -> list[str]:
    ((role, superuser, *attributes),) = await session.rows(_ROLE)
    if superuser:
        return [
            f"The database role {role} is a superuser, which can read the server's files and run programs. "
            "Connect as a role with only the grants that it needs."
        ]
    left_out, tables = await hidden_tables(session, hidden), await session.rows(_TABLES)
    findings = {
        "can": [power for power, held in zip(_ATTRIBUTES, attributes, strict=True) if held],
        "is a member of": [name for (name,) in await session.rows(_MEMBERSHIPS)],
        "can reach the hidden": [name for oid, name, *grants in tables if oid in left_out and any(grants)],
    }
    if not writable:
        findings["can write to"] = [name for _, name, _, writes in tables if writes]
        findings["can create objects in"] = [name for (name,) in await session.rows(_SCHEMAS)]
    return [
        f"The database role {role} {verb} {_some(names)}. This mount does not need that: revoke it."
        for verb, names in findings.items()
        if names
    ]


def _some(names: list[str]) -> str:
    others = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {others} more" if others > 0 else "")
