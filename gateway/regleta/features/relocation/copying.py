"""Copies one store into another, which may have rows of its own. A second copy adds nothing twice."""

import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Table, func, select

from regleta.store import audit, credentials, kv, tables
from regleta.store.audit import Entry
from regleta.store.database import Store

Rows = Sequence[dict[str, Any]]

_STORE_ID = "store-id"
_KEY_OWNERS = "key-owners"
_SIGNING_KEYS = "identity-signing-keys"
_SIGN_INS_COPIED = "sign-ins-copied"
_AUDIT_ROWS_PER_TRANSACTION = 2_000
_COUNTED = {
    "keys": tables.keys,
    "pins": tables.pinned_mounts,
    "approvals": tables.approvals,
    "sign-ins": tables.sign_ins,
    "connected accounts": tables.credentials,
    "audit rows": tables.audit,
}
_SMALL = (tables.keys, tables.approvals, tables.pinned_mounts, tables.pins, tables.usage)
_SIGN_INS = (tables.clients, tables.sign_ins, tables.tokens)


def contents(connection: Connection) -> list[str]:
    """The kinds of thing that the store holds."""
    return [
        kind for kind, table in _COUNTED.items() if connection.scalar(select(1).select_from(table).limit(1))
    ]


def copy_store(source: Store, target: Store) -> None:
    """Blocks. The keys go first, so that a copy that is cut short leaves no gateway open."""
    writer = f"copy of {source.write_now(_identity)}"
    target.write_now(_merge, writer, *source.read_now(_small_tables))
    target.write_now(_merge_credentials, source.read_now(_all_rows, tables.credentials))
    sign_ins = source.read_now(lambda it: {table: _all_rows(it, table) for table in _SIGN_INS})
    target.write_now(_merge_sign_ins, writer, sign_ins)
    target.write_now(_merge_signing_keys, source.read_now(kv.read, _SIGNING_KEYS) or [])
    after = target.append_now(audit.last_stored, writer)
    while found := source.read_now(_audit_after, after):
        after = max(found)
        target.append_now(_add_audit, writer, found)
    for result_id in source.read_now(_unexpired_results):
        target.write_now(_add_tables, source.read_now(_one_result, result_id))


def _identity(connection: Connection) -> str:
    if kv.read(connection, _STORE_ID) is None:
        kv.write(connection, _STORE_ID, secrets.token_hex(8))
    return str(kv.read(connection, _STORE_ID))


def _all_rows(connection: Connection, table: Table) -> Rows:
    return list(map(dict, connection.execute(select(table)).mappings()))


def _small_tables(connection: Connection) -> tuple[dict[Table, Rows], dict[str, Any]]:
    rows: dict[Table, Rows] = {table: _all_rows(connection, table) for table in _SMALL}
    return rows, kv.read(connection, _KEY_OWNERS) or {}


def _merge(connection: Connection, writer: str, rows: dict[Table, Rows], owners: dict[str, Any]) -> None:
    """Where both have a row, the target's stands; but a key that either has revoked is revoked."""
    keys = tables.keys
    _add_missing(connection, keys, rows[keys])
    for key in rows[keys]:
        if key["revoked_at"]:
            active = keys.update().where(keys.c.id == key["id"], keys.c.revoked_at.is_(None))
            connection.execute(active.values(revoked_at=key["revoked_at"]))
    if owners:
        kv.write(connection, _KEY_OWNERS, owners | (kv.read(connection, _KEY_OWNERS) or {}))
    _add_missing(connection, tables.approvals, rows[tables.approvals])
    # A mount's pins are one list. Adding to the target's would accept tools that its admins never saw.
    pinned = set(connection.scalars(select(tables.pinned_mounts.c.mount)))
    for table in (tables.pinned_mounts, tables.pins):
        _add_missing(connection, table, [row for row in rows[table] if row["mount"] not in pinned])
    if not connection.scalar(select(func.count()).where(tables.usage.c.process == writer)):
        columns = ("agent", "time", "calls", "expires")
        spent = [{name: row[name] for name in columns} | {"process": writer} for row in rows[tables.usage]]
        _add_missing(connection, tables.usage, spent)
    for topic in ("keys", "approvals", "pins"):
        kv.advance(connection, topic)


def _merge_credentials(connection: Connection, rows: Rows) -> None:
    """An account that was connected or ended in the target stays as it is there."""
    it = tables.credentials.c
    known = set(map(tuple, connection.execute(select(it.owner, it.mount))))
    if new := [row for row in rows if (row["owner"], row["mount"]) not in known]:
        _add_missing(connection, tables.credentials, new)
        credentials.announce_all(connection)


def _merge_sign_ins(connection: Connection, writer: str, rows: dict[Table, Rows]) -> None:
    """Only once, as a sign-in that has been ended since leaves no row, and would come back."""
    if writer not in (copied := kv.read(connection, _SIGN_INS_COPIED) or []):
        _add_tables(connection, rows)
        kv.write(connection, _SIGN_INS_COPIED, [*copied, writer])


def _merge_signing_keys(connection: Connection, keys: list[str]) -> None:
    """A target with one of its own goes on signing with that."""
    if keys and not kv.read(connection, _SIGNING_KEYS):
        kv.write(connection, _SIGNING_KEYS, keys)


def _add_missing(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        from sqlalchemy.dialects import postgresql, sqlite  # Slow, and every start imports this module.

        dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
        connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)


def _unexpired_results(connection: Connection) -> Sequence[str]:
    it = tables.results.c
    return connection.scalars(select(it.id).where(it.expires_at > tables.now())).all()


def _one_result(connection: Connection, result_id: str) -> dict[Table, Rows]:
    """Long results go one at a time, as together they may not fit in memory."""
    return {
        key.table: list(map(dict, connection.execute(select(key.table).where(key == result_id)).mappings()))
        for key in (tables.results.c.id, tables.result_parts.c.result)
    }


def _add_tables(connection: Connection, rows: dict[Table, Rows]) -> None:
    for table, its_rows in rows.items():
        _add_missing(connection, table, its_rows)


def _audit_after(connection: Connection, after: int) -> dict[int, Entry]:
    it = tables.audit.c
    query = select(it.id, *(it[name] for name in Entry._fields)).where(it.id > after).order_by(it.id)
    found = connection.execute(query.limit(_AUDIT_ROWS_PER_TRANSACTION))
    return {number: Entry(tables.microseconds(time), *rest) for number, time, *rest in found}


def _add_audit(connection: Connection, writer: str, entries: dict[int, Entry]) -> None:
    stored = audit.last_stored(connection, writer)
    audit.add_once(
        connection, writer, max(entries), [it for number, it in entries.items() if number > stored]
    )
