"""The calls that each process has counted against agents' rates, for the others to count too."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from regleta.store.database import copy_rows
from regleta.store.tables import usage


class Spent(NamedTuple):
    agent: str
    time: float
    calls: int
    expires: float


def add(connection: Connection, process: str, spent: Sequence[Spent]) -> None:
    copy_rows(connection, usage, ("process", *Spent._fields), [(process, *each) for each in spent])


def of_others(connection: Connection, process: str, after: int) -> tuple[list[Spent], int]:
    """What has been added after the id `after`, and the id to continue from."""
    it = usage.c
    last = connection.scalar(select(func.max(it.id))) or 0
    if last <= after:
        return [], after
    wanted = (it.id > after, it.id <= last, it.process != process, it.expires > time.time())
    query = select(it.agent, it.time, it.calls, it.expires).where(*wanted).order_by(it.id)
    return [Spent(*row) for row in connection.execute(query)], last


def prune(connection: Connection) -> None:
    connection.execute(usage.delete().where(usage.c.expires <= time.time()))
