"""Erasing a person: from every table, and then from the space that the database keeps for reuse."""

import hashlib
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from regleta_personnel.adapters.store import history
from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.people import People, change_row
from regleta_personnel.adapters.store.schema import (
    changes,
    code_names,
    employees,
    erased_ids,
    known_words,
    metadata,
    sanitised,
    search_keys,
    search_terms,
)
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee, PersonnelError, UnknownEmployee
from regleta_personnel.domain.erasure import Mentions

_WAIT = 120


class Erased(NamedTuple):
    changes: int
    """Of their own history."""
    mentioned_by: Collection[str]
    """The ids of those whose rows were changed."""


class ErasedIds:
    """Only hashes are kept, as an id may be an email or a name."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __contains__(self, employee_id: object) -> bool:
        found = select(erased_ids).where(erased_ids.c.digest == _digest(str(employee_id)))
        return self._connection.execute(found).first() is not None

    def add(self, employee_id: str) -> None:
        if employee_id not in self:
            self._connection.execute(erased_ids.insert().values(digest=_digest(employee_id)))


def _digest(employee_id: str) -> str:
    return hashlib.sha256(sanitised(employee_id).encode()).hexdigest()


def erase(people: People, employee_id: str, author: Author) -> Erased | None:
    """None if they have been erased already."""
    connection = people.connection
    others = people.all()
    person = others.pop(employee_id, None)
    is_theirs = changes.c.employee_id == sanitised(employee_id)
    own = list(map(history.change_of, connection.execute(select(changes).where(is_theirs))))
    if person is None and (not own or not employee_id):
        if employee_id in ErasedIds(connection):
            return None
        raise UnknownEmployee(employee_id)
    # First, so that the number of a deleted change is not given out again.
    connection.execute(changes.insert(), change_row(Change("", "erased", author, {})))
    connection.execute(changes.delete().where(is_theirs))
    indexed = select(search_keys.c.number).where(search_keys.c.id == employee_id)
    connection.execute(search_terms.delete().where(search_terms.c.rowid.in_(indexed)))
    for table in search_keys, employees:
        connection.execute(table.delete().where(table.c.id == employee_id))
    ErasedIds(connection).add(employee_id)
    mentions = Mentions(person or Employee(employee_id), own, others.values())
    mentioned_by = _clear_rows(people, mentions, others.values(), author)
    _clear_history(connection, mentions)
    _clear_labels(connection, mentions)
    _clear_known_words(people)
    history.reindex_changes(connection, people.backend)
    if connection.dialect.name == "sqlite":
        # Deleting from FTS5 only adds a segment that names the deleted terms.
        connection.exec_driver_sql("INSERT INTO search_terms (search_terms) VALUES ('rebuild')")
    return Erased(len(own), mentioned_by)


def _clear_rows(
    people: People, mentions: Mentions, others: Collection[Employee], author: Author
) -> list[str]:
    changed = [(old, new) for old in others if (new := mentions.removed_from(old)) != old]
    latest = people.connection.scalar(select(func.max(changes.c.number)))
    people.save(changed, author)
    # The history would keep the old values.
    people.connection.execute(changes.delete().where(changes.c.number > latest))
    return [old.id for old, _ in changed]


def _clear_known_words(people: People) -> None:
    """All that nobody has now, since they include the words of a former name."""
    connection, terms = people.connection, set[str]()
    for held in connection.scalars(select(people.backend.terms_text).select_from(search_terms)):
        terms.update(held.split())
    # A term's first letter says where its word is from.
    unused = set(connection.scalars(select(known_words.c.word))) - {term[1:] for term in terms}
    connection.execute(known_words.delete().where(people.backend.is_one_of(known_words.c.word, unused)))


def _clear_history(connection: Connection, mentions: Mentions) -> None:
    for row in chain.from_iterable(history.edits(connection)):
        old = history.change_of(row)
        if (fields := mentions.removed_from_change(old)) != old.fields:
            entry = changes.c.number == row.number
            edit = changes.update().values(fields=fields) if fields else changes.delete()
            connection.execute(edit.where(entry))


def _clear_labels(connection: Connection, mentions: Mentions) -> None:
    """An agent, a file or a department may be named after them."""
    for column in changes.c.agent, changes.c.file, code_names.c.name:
        for text in connection.scalars(select(column).distinct()).all():
            if text and (kept := mentions.removed_from_text(text)) != text:
                connection.execute(column.table.update().where(column == text).values({column: kept}))


def compact(backend: Backend) -> None:
    """Writes the tables afresh, which cannot be done within a transaction."""
    with backend.translating_errors(), backend.engine.connect() as connection:
        if connection.dialect.name == "sqlite":
            _compact_sqlite(connection)
        else:
            _compact_postgres(connection, backend)


def _compact_sqlite(connection: Connection) -> None:
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_WAIT * 1000}").close()
    connection.exec_driver_sql("VACUUM")
    if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
        raise PersonnelError("Another program is still reading the old data.")


def _compact_postgres(connection: Connection, backend: Backend) -> None:
    backend.begin_reading(connection)
    schema = connection.exec_driver_sql("SELECT current_schema()").scalar()
    connection.rollback()
    tables = ", ".join(f"{schema}.{name}" for name in metadata.tables)
    connection.execution_options(isolation_level="AUTOCOMMIT")
    # Its settings are not to outlive this work, so it does not go back to the pool.
    connection.detach()
    connection.exec_driver_sql(f"SET lock_timeout = {_WAIT * 1000}")
    # ANALYZE, because the planner's statistics quote values.
    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {tables}")
