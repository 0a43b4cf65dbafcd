"""The calls that each process has counted against agents' rates, for the others to count too."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from regleta.store.tables import usage


class Spent(NamedTuple):
    agent: str
    time: float
    calls: int
    expires: float


def add(connection: Connection, process: str, spent: Sequence[Spent]) -> None:
    connection.execute(usage.insert().values(process=process), [each._asdict() for each in spent])


def of_others(connection: Connection, process: str, after: int) -> tuple[list[Spent], int]:
    """What has been added after the id `after`, and the id to continue from."""
    query = select(usage).where(usage.c.id > after, usage.c.expires > time.time()).order_by(usage.c.id)
    rows = connection.execute(query).all()
    theirs = [Spent(row.agent, row.time, row.calls, row.expires) for row in rows if row.process != process]
    return theirs, rows[-1].id if rows else after


def prune(connection: Connection) -> None:
    connection.execute(usage.delete().where(usage.c.expires <= time.time()))
