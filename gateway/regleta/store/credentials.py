"""The rows of callers' own accounts. Their values come and go sealed: nothing here can read one."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, select

from regleta.calls import Agent, Caller
from regleta.store import kv
from regleta.store.tables import credentials, now, oauth_flows

TOPIC = "credentials"

_AGENTS = "account-owners"
_ERASED = {"sealed": None, "connected_at": None}
_MOST_FILES = 20
_MOST_FLOWS_EACH = 40


class Slot(NamedTuple):
    """One caller's place for a credential at one mount."""

    owner: str
    mount: str


class State(NamedTuple):
    """All of a row but its secret."""

    key_id: str
    destination: str
    saved_at: datetime
    connected_at: datetime | None = None
    """It tells one connection from the next, as a refresh leaves it alone."""
    refused: bool = False


def newest(states: Iterable[State], key_ids: Collection[str]) -> State | None:
    """The row that counts for a process which has these keys."""
    return max((it for it in states if it.key_id in key_ids), key=lambda it: it.saved_at, default=None)


def read(connection: Connection, slot: Slot) -> dict[State, bytes]:
    query = select(credentials.c.sealed, *_state_columns()).where(
        _of(slot), credentials.c.sealed.is_not(None)
    )
    return {State(*state): sealed for sealed, *state in connection.execute(query)}


def changed_since(connection: Connection, revision: int) -> tuple[int, dict[Slot, list[State]]]:
    """The latest revision, and the connected or refused rows of each slot that has changed."""
    it = credentials.c
    query = select(it.revision, it.owner, it.mount, *_state_columns()).where(it.revision > revision)
    changed: dict[Slot, list[State]] = {}
    for number, owner, mount, *columns in connection.execute(query):
        revision, state = max(revision, number), State(*columns)
        changed.setdefault(Slot(owner, mount), []).extend([state] if state.connected_at else [])
    return revision, changed


def write(connection: Connection, slot: Slot, state: State, sealed: bytes) -> None:
    """The other processes hear of it only through `announce`."""
    values = state._asdict() | {"sealed": sealed}
    known = credentials.update().where(_of(slot), credentials.c.key_id == state.key_id)
    if not connection.execute(known.values(values)).rowcount:
        connection.execute(credentials.insert().values(slot._asdict() | values | {"revision": 0}))


def announce(connection: Connection, slot: Slot, **values: Any) -> None:
    """Have every process read the slot again, after setting these `values` in all its rows."""
    _announce(connection, _of(slot), values)


def erase(connection: Connection, slot: Slot, key_ids: Collection[str]) -> None:
    connection.execute(
        credentials.update().where(_of(slot), credentials.c.key_id.in_(key_ids)).values(_ERASED)
    )


def erase_disconnected(connection: Connection, slot: Slot) -> None:
    """Under every key."""
    connection.execute(
        credentials.update().where(_of(slot), credentials.c.connected_at.is_(None)).values(_ERASED)
    )


def erase_those_of(connection: Connection, agents: Collection[str]) -> None:
    """The agents have been removed, and a namesake must not use their accounts."""
    theirs = credentials.c.owner.in_([Caller(Agent(name)).identity for name in agents])
    if connection.scalar(select(1).where(theirs).limit(1)):
        _announce(connection, theirs, _ERASED)


def follow_agents(connection: Connection, file: str, saved_at: float | None, agents: Iterable[str]) -> None:
    """Erase the credentials of the agents that have left a config file, even while no gateway ran.

    `saved_at` is for a file that replicas may hold in several versions, of which only the newest counts.
    """
    files = kv.read(connection, _AGENTS) or {}
    known_at, known = files.pop(file, (0, []))
    names = sorted(agents)
    if names == known or (saved_at is not None and saved_at < known_at):
        return
    erase_those_of(connection, {*known} - {*names})
    kv.write(connection, _AGENTS, dict([*files.items(), (file, (saved_at or 0, names))][-_MOST_FILES:]))


def announce_all(connection: Connection) -> None:
    _announce(connection, credentials.c.revision.is_not(None), {})


def read_flow(connection: Connection, flow_id: str) -> bytes | None:
    it = oauth_flows.c
    sealed: bytes | None = connection.scalar(select(it.sealed).where(it.id == flow_id, it.expires_at > now()))
    return sealed


def write_flow(connection: Connection, flow_id: str, owner: str, sealed: bytes, expires_at: datetime) -> None:
    """Past an owner's limit, their oldest gives way."""
    it = oauth_flows.c
    delete_flow(connection, flow_id)
    connection.execute(
        oauth_flows.insert().values(id=flow_id, owner=owner, sealed=sealed, expires_at=expires_at)
    )
    older = select(it.id).where(it.owner == owner).order_by(it.expires_at.desc()).offset(_MOST_FLOWS_EACH)
    connection.execute(oauth_flows.delete().where(it.id.in_(older)))


def delete_flow(connection: Connection, flow_id: str) -> None:
    connection.execute(oauth_flows.delete().where(oauth_flows.c.id == flow_id))


def delete_expired_flows(connection: Connection) -> None:
    connection.execute(oauth_flows.delete().where(oauth_flows.c.expires_at <= now()))


def _announce(connection: Connection, rows: ColumnElement[bool], values: dict[str, Any]) -> None:
    kv.advance(connection, TOPIC)
    revision = kv.current(connection)[TOPIC]
    connection.execute(credentials.update().where(rows).values(values | {"revision": revision}))


def _of(slot: Slot) -> ColumnElement[bool]:
    return and_(credentials.c.owner == slot.owner, credentials.c.mount == slot.mount)


def _state_columns() -> list[ColumnElement[Any]]:
    return [credentials.c[name] for name in State._fields]
