"""The text of long results, kept in parts for a while. Each belongs to one caller."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from regleta.calls import Agent, Caller
from regleta.store.database import copy_rows
from regleta.store.tables import now, result_parts, results


class Quota(NamedTuple):
    """Sizes are in bytes."""

    each: int = 16 * 10**6
    per_owner: int = 64 * 10**6
    in_all: int = 10**9
    least_charge: int = 64_000
    """What a smaller result counts as, so that the sizes bound the number of results too."""
    lifetime: timedelta = timedelta(hours=1)


class Kept(NamedTuple):
    """Where a result came from, and under which guards."""

    id: str
    owner: str
    """A `Caller.identity`. Callers with no key share one, so only the random id keeps theirs apart."""
    kind: str
    mount: str
    name: str
    redacted: str
    """The kinds of value, with spaces between them."""
    rules: str
    """Digests of the argument rules, one for each grant that allowed the tool. Empty if none bound it."""
    max_result: int
    parts: int


class NoRoom(Exception):
    """The store is full of the results of callers who each hold less than this one result."""


def keep(connection: Connection, kept: Kept, parts: Sequence[str], quota: Quota) -> None:
    """For `Store.write`, as it counts what all processes have kept."""
    rows = [(kept.id, number, encoded(part)) for number, part in enumerate(parts, 1)]
    size = max(sum(len(row[-1]) for row in rows), quota.least_charge)
    delete_expired(connection)
    _make_room(connection, kept.owner, size, quota)
    more = {"name": encoded(kept.name), "size": size, "expires_at": now() + quota.lifetime}
    connection.execute(results.insert().values(kept._asdict() | more))
    copy_rows(connection, result_parts, ("result", "number", "text"), rows)


def find(connection: Connection, owner: str, result_id: str) -> Kept | None:
    it = results.c
    query = select(*(it[name] for name in Kept._fields))
    query = query.where(it.id == result_id, it.owner == owner, it.expires_at > now())
    row = connection.execute(query).mappings().first()
    return Kept(**{**row, "name": _decoded(row["name"])}) if row else None


def read_parts(connection: Connection, result_id: str, first: int, last: int) -> list[str]:
    it = result_parts.c
    query = select(it.text).where(it.result == result_id, it.number.between(first, last)).order_by(it.number)
    return list(map(_decoded, connection.scalars(query)))


def delete_expired(connection: Connection) -> None:
    _delete(connection, results.c.expires_at <= now())


def delete_those_of(connection: Connection, agents: Collection[str]) -> None:
    """The agents have been removed, and a namesake must not read their results."""
    _delete(connection, results.c.owner.in_([Caller(Agent(name)).identity for name in agents]))


def encoded(text: str) -> bytes:
    """PostgreSQL's text can hold neither a NUL nor a lone surrogate."""
    return text.encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _make_room(connection: Connection, owner: str, size: int, quota: Quota) -> None:
    """Whoever holds the most loses their oldest, so a flood costs nobody who holds less than its sender."""
    it = results.c
    totals = connection.execute(select(it.owner, func.sum(it.size)).group_by(it.owner))
    held = {name: int(total) for name, total in totals}
    held[owner] = held.get(owner, 0) + size
    while held[owner] > quota.per_owner or sum(held.values()) > quota.in_all:
        loser = owner if held[owner] > quota.per_owner else max(held, key=held.__getitem__)
        theirs = select(it.id, it.size).where(it.owner == loser).order_by(it.expires_at)
        oldest = connection.execute(theirs.limit(1)).first()
        if oldest is None:
            raise NoRoom
        _delete(connection, it.id == oldest.id)
        held[loser] -= oldest.size


def _delete(connection: Connection, which: ColumnElement[bool]) -> None:
    ids = select(results.c.id).where(which)
    connection.execute(result_parts.delete().where(result_parts.c.result.in_(ids)))
    connection.execute(results.delete().where(which))
