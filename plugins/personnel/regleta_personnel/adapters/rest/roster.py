"""The backend's whole list, kept briefly.

The backend's own `search` is never used: it may heed accents and word order, and may match birth dates.
"""

from itertools import count

import anyio

from regleta_personnel.adapters.rest.connection import within
from regleta_personnel.adapters.rest.jobs import SharedJob
from regleta_personnel.adapters.rest.personas import page_of
from regleta_personnel.adapters.rest.session import Session
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError

MOST_PEOPLE = 50_000
WAIT_SECONDS = 20.0
READ_SECONDS = 120.0
SHORTEST_KEEP_SECONDS = 2.0
LONGEST_KEEP_SECONDS = 60.0

_KEEP_PER_SECOND_READ = 10
_PAGE_SIZE = 1000
_MODEST_PAGE_SIZE = 100


class Roster:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._page_size = _PAGE_SIZE
        self._people: dict[str, Employee] = {}
        self._fresh_until = float("-inf")
        self._reading = SharedJob(self._refresh)
        self._written_meanwhile: dict[str, Employee] = {}
        self._doubts = 0

    async def everyone(self) -> list[Employee]:
        slow = PersonnelError("The HR backend is slow, and its list is still being read. Try again shortly.")
        with within(WAIT_SECONDS, slow):
            while anyio.current_time() >= self._fresh_until:
                await self._reading.result()
        return list(self._people.values())

    def put(self, person: Employee) -> None:
        if self._reading.running:
            # Their page may have been read before the write.
            self._written_meanwhile[person.id] = person
        elif anyio.current_time() < self._fresh_until:
            self._people[person.id] = person

    def doubt(self) -> None:
        """Something may have changed, so neither the kept list nor one that is being read will do."""
        self._fresh_until = float("-inf")
        self._doubts += 1

    async def close(self) -> None:
        await self._reading.stop()

    async def _refresh(self) -> None:
        started, doubts = anyio.current_time(), self._doubts
        self._people, self._written_meanwhile = {}, {}
        slow = PersonnelError(f"The HR backend is too slow: its list took more than {READ_SECONDS:g} s.")
        with within(READ_SECONDS, slow):
            people = await self._read()
            if people is None:
                # A change between two pages can move someone onto one that was already read.
                people = await self._read()
        if people is None:
            raise PersonnelError("The HR backend's pages hold fewer people than its `totalElements` says.")
        if doubts == self._doubts:
            self._people = people | self._written_meanwhile
            # A list that is cheap to read stays nearly live, and a costly one does not occupy the backend.
            keep = (anyio.current_time() - started) * _KEEP_PER_SECOND_READ
            keep = min(max(keep, SHORTEST_KEEP_SECONDS), LONGEST_KEEP_SECONDS)
            self._fresh_until = anyio.current_time() + keep

    async def _read(self) -> dict[str, Employee] | None:
        """None if someone is missing. It goes by the count, as the backend may cap the size of a page."""
        people: dict[str, Employee] = {}
        total = 0
        for number in count():
            query = f"page={number}&size={self._page_size}&sortBy=personaId&direction=ASC"
            reply = await self._session.send("GET", f"/api/personas?{query}")
            if reply.status in (400, 422) and self._page_size > _MODEST_PAGE_SIZE:
                self._page_size = _MODEST_PAGE_SIZE
                return await self._read()
            page = await anyio.to_thread.run_sync(lambda got: page_of(got.json()), reply)
            known, total = len(people), max(total, page.total)
            if total > MOST_PEOPLE:
                raise PersonnelError(
                    f"The HR backend has {total:,} people, and search works with up to {MOST_PEOPLE:,}. "
                    "Get people by id, or import an export into the local store."
                )
            people |= {person.id: person for person in page.people}
            if len(people) >= total or len(people) == known:
                break
        return people if len(people) >= total else None
