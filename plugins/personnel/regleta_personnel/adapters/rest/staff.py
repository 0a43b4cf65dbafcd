"""The repository whose people are in the HR backend."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import NoReturn

import anyio

from regleta_personnel.adapters.rest import editor
from regleta_personnel.adapters.rest.connection import Connection, within
from regleta_personnel.adapters.rest.jobs import ShieldingJobs
from regleta_personnel.adapters.rest.lookup import fetch
from regleta_personnel.adapters.rest.personas import employee_of
from regleta_personnel.adapters.rest.roster import Roster
from regleta_personnel.adapters.rest.session import Session
from regleta_personnel.domain.editing import Author, Values
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.domain.headcount import Headcount
from regleta_personnel.domain.search import Matches, Search


class RestStaff:
    """Both the source and its repository. Nothing is asked of the backend until a call needs it."""

    fields = frozenset({"id", "name", "birth_date"})
    chooses_ids = True
    notice = None

    def __init__(self, *, url: str, email: str | None, password: str | None, record: editor.Record) -> None:
        self._session = Session(Connection(url), email, password)
        self._roster = Roster(self._session)
        self._editor = editor.Editor(self._session, self._roster, record)
        self._changes = ShieldingJobs()
        # Matching holds the GIL, so more threads would only starve the event loop.
        self._matching = anyio.Semaphore(1)

    async def repository(self) -> "RestStaff":
        return self

    async def close(self) -> None:
        await self._changes.finish()
        await self._roster.close()
        await self._session.close()

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        with within(editor.STEP_SECONDS, PersonnelError(editor.TOO_SLOW)):
            found = [await fetch(self._session, employee_id) for employee_id in ids]
        return {person.id: person for person in map(employee_of, filter(None, found))}

    async def ids(self) -> frozenset[str]:
        return frozenset(person.id for person in await self._roster.everyone())

    async def search(self, search: Search) -> Matches:
        everyone = await self._roster.everyone()
        async with self._matching:
            return await anyio.to_thread.run_sync(search.among, everyone)

    async def count(self, headcount: Headcount) -> NoReturn:
        raise PersonnelError("The HR backend keeps no hire or leaving dates, so it gives no headcount.")

    async def reporting_lines(self, today: date, branch: object = None) -> NoReturn:
        raise PersonnelError("The HR backend keeps no managers, so it gives no org chart.")

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        return await self._changes.run(self._editor.create(employee_id, values, author))

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        return await self._changes.run(self._editor.update(employee_id, values, author))

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee:
        return await self._changes.run(self._editor.deactivate(employee_id, left_on, author))
