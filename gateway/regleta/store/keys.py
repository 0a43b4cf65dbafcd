"""Issued keys. Only their digests are kept."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, RowMapping, bindparam, or_, select

from regleta.errors import NotFound, quoted
from regleta.store import kv
from regleta.store.tables import keys, now

SHOWN = select(*(column for column in keys.c if column.name != "digest"))


@dataclass(frozen=True)
class Key:
    """All that is known of an issued key. `name` is its label, or else its agent."""

    id: str
    name: str
    agent: str
    state: Literal["active", "expired", "suspended", "revoked"]
    created_at: datetime
    created_by: str
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None


class Holder(NamedTuple):
    id: str
    agent: str
    expires_at: datetime | None


def add(connection: Connection, digest: str, holder: Holder, label: str | None, by: str) -> Key:
    row = {**holder._asdict(), "digest": digest, "label": label, "created_at": now(), "created_by": by}
    connection.execute(keys.insert().values(row))
    kv.advance(connection, "keys")
    return get(connection, holder.id)


def revoke(connection: Connection, key_id: str) -> Key:
    connection.execute(
        keys.update().where(keys.c.id == key_id, keys.c.revoked_at.is_(None)).values(revoked_at=now())
    )
    kv.advance(connection, "keys")
    return get(connection, key_id)


def restore(connection: Connection, key_ids: Iterable[str]) -> None:
    for key_id in key_ids:
        connection.execute(keys.update().where(keys.c.id == key_id).values(revoked_at=None))
    kv.advance(connection, "keys")


def get(connection: Connection, key_id: str) -> Key:
    row = connection.execute(SHOWN.where(keys.c.id == key_id)).mappings().first()
    if row is None:
        raise NotFound(f"No key has the id {quoted(key_id)}. `regleta keys` lists the ids.")
    return from_row(row)


def holders(connection: Connection) -> dict[str, Holder] | None:
    """The keys that work, by digest; or None if no key was ever issued."""
    if connection.scalar(select(keys.c.id).limit(1)) is None:
        return None
    working = select(keys.c.digest, keys.c.id, keys.c.agent, keys.c.expires_at).where(
        keys.c.revoked_at.is_(None), or_(keys.c.expires_at.is_(None), keys.c.expires_at > now())
    )
    return {digest: Holder(*holder) for digest, *holder in connection.execute(working)}


def ended(connection: Connection, most: int) -> dict[str, tuple[Holder, bool]]:
    """The newest keys that no longer work, by digest, each with whether it was revoked."""
    query = select(keys).where(or_(keys.c.revoked_at.is_not(None), keys.c.expires_at <= now()))
    rows = connection.execute(query.order_by(keys.c.created_at.desc()).limit(most))
    return {row.digest: (Holder(row.id, row.agent, row.expires_at), bool(row.revoked_at)) for row in rows}


def note_use(connection: Connection, times: Mapping[str, datetime]) -> None:
    connection.execute(
        keys.update().where(keys.c.id == bindparam("key")).values(last_used_at=bindparam("at")),
        [{"key": key_id, "at": at} for key_id, at in times.items()],
    )


def from_row(shown: RowMapping) -> Key:
    row = dict(shown)
    expired = row["expires_at"] is not None and row["expires_at"] <= now()
    return Key(
        name=row.pop("label") or row["agent"],
        state="revoked" if row["revoked_at"] else "expired" if expired else "active",
        **row,
    )
