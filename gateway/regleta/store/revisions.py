"""A counter for each topic, so that one small read tells a process what any other has changed."""

from typing import Literal

from sqlalchemy import Connection, select

from regleta.store.tables import revisions

Topic = Literal["keys", "approvals", "pins"]


def current(connection: Connection) -> dict[str, int]:
    return {row.topic: row.number for row in connection.execute(select(revisions))}


def advance(connection: Connection, topic: Topic | str) -> None:
    """Reloads and restarts have topics too, which runtime/announcements.py names."""
    step = revisions.update().where(revisions.c.topic == topic).values(number=revisions.c.number + 1)
    if not connection.execute(step).rowcount:
        connection.execute(revisions.insert().values(topic=topic, number=1))
