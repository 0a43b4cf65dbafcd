"""What the processes on a store share: the key-value table, and a revision counter for each topic."""

import json
import secrets
from typing import Any, Literal

from sqlalchemy import Connection, select

from regleta.store.database import Store
from regleta.store.tables import key_values, revisions

Topic = Literal["keys", "approvals", "pins"]

_STATE_KEY = "state-key"
_KEYS_WERE_SET = "keys-were-set"


def current(connection: Connection) -> dict[str, int]:
    return {row.topic: row.number for row in connection.execute(select(revisions))}


def advance(connection: Connection, topic: Topic | str) -> None:
    """Tell the other processes that something has changed. A feature may have topics of its own."""
    step = revisions.update().where(revisions.c.topic == topic).values(number=revisions.c.number + 1)
    if not connection.execute(step).rowcount:
        connection.execute(revisions.insert().values(topic=topic, number=1))


def state_key(connection: Connection) -> bytes:
    """The key that seals `requestState`. The first process to ask makes it."""
    if (key := _value(connection, _STATE_KEY)) is None:
        key = secrets.token_hex(32)
        connection.execute(key_values.insert().values(name=_STATE_KEY, value=key))
    return bytes.fromhex(key)


def keys_were_set(connection: Connection) -> bool:
    return _value(connection, _KEYS_WERE_SET) is not None


def note_keys_were_set(connection: Connection) -> None:
    if not keys_were_set(connection):
        connection.execute(key_values.insert().values(name=_KEYS_WERE_SET, value=""))
        advance(connection, "keys")


def read(connection: Connection, name: str) -> Any:
    """What `write` has stored under this name, or None."""
    return json.loads(_value(connection, name) or "null")


def write(connection: Connection, name: str, value: object) -> None:
    delete(connection, name)
    connection.execute(key_values.insert().values(name=name, value=json.dumps(value)))


def delete(connection: Connection, name: str) -> None:
    connection.execute(key_values.delete().where(key_values.c.name == name))


class StoredValues:
    """`read` and `write`, each in a transaction of its own. Both block."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, name: str) -> Any:
        return self._store.read_now(read, name)

    def write(self, name: str, value: object) -> None:
        self._store.write_now(write, name, value)


def _value(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(key_values.c.value).where(key_values.c.name == name))
    return value
