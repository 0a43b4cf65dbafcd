"""The record of who changed what. Entries are only ever added."""

from datetime import datetime

from sqlalchemy import Connection, select

from regleta_personnel.adapters.store.backend import Row
from regleta_personnel.adapters.store.schema import changes
from regleta_personnel.adapters.store.storable import mended
from regleta_personnel.domain.editing import Author, Change


def change_row(change: Change) -> Row:
    author = change.author
    return {
        "employee_id": mended(change.employee_id),
        "action": change.action,
        "agent": mended(author.agent),
        "made_at": author.at.isoformat(),
        "file": author.file and mended(author.file),
        "fields": dict(change.fields),
    }


def latest_changes(connection: Connection, employee_id: str | None, limit: int) -> list[Change]:
    latest = select(changes).order_by(changes.c.number.desc()).limit(limit)
    if employee_id is not None:
        latest = latest.where(changes.c.employee_id == mended(employee_id))
    return [
        Change(
            row.employee_id,
            row.action,
            Author(row.agent, datetime.fromisoformat(row.made_at), row.file),
            {name: (old, new) for name, (old, new) in row.fields.items()},
        )
        for row in connection.execute(latest)
    ]
