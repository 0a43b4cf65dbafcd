"""The staff as an HR backend keeps it, reached over its REST API."""

import logging
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import date
from itertools import count
from typing import NoReturn, Protocol
from urllib.parse import quote
from weakref import WeakValueDictionary

import anyio

from regleta_personnel.adapters.rest.client import (
    Connection,
    OutcomeUnknown,
    Response,
    Session,
    ShieldedTasks,
    SingleFlight,
    time_limit,
)
from regleta_personnel.adapters.rest.personas import Persona, employee_of, page_of, personas_in, with_values
from regleta_personnel.domain import editing
from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.editing import Author, Change, Values
from regleta_personnel.domain.employee import Employee, PersonnelError, UnknownEmployee, quoted
from regleta_personnel.domain.history import HistoryPage, HistoryQuery
from regleta_personnel.domain.search import Filters, Matches, Search
from regleta_personnel.domain.timeline import Record, View, records_without_history

MAX_PEOPLE = 50_000
WAIT_SECONDS = 20.0
READ_SECONDS = 120.0
MIN_TTL_SECONDS = 2.0
MAX_TTL_SECONDS = 60.0

_TTL_PER_SECOND_READ = 10
_PAGE_SIZE = 1000
_FALLBACK_PAGE_SIZE = 100

# A change reads, writes, checks and records. Together they stay under a mount's default timeout.
STEP_SECONDS = 20.0
FOLLOW_UP_SECONDS = 5.0
_TOO_SLOW = f"The HR backend is too slow: the call did not end in {STEP_SECONDS:g} s."

_ONLY_OURS = "Only changes made through this gateway are known, not those made in the HR backend itself."

logger = logging.getLogger(__name__)


class LocalHistory(Protocol):
    """The backend sees one account, so who made each change is kept here."""

    async def record(self, change: Change) -> None: ...

    async def changes(self, query: HistoryQuery) -> HistoryPage: ...

    async def changed_ids(self) -> frozenset[str]: ...


class RestStaff:
    """Both the source and its repository. Nothing is asked of the backend until a call needs it."""

    fields = frozenset({"id", "name", "birth_date"})
    chooses_ids = True
    notice = None

    def __init__(self, *, url: str, email: str | None, password: str | None, history: LocalHistory) -> None:
        self._session = Session(Connection(url), email, password)
        self._cache = StaffCache(self._session)
        self._history = history
        self._editor = Editor(self._session, self._cache, history)
        self._changes = ShieldedTasks()
        # Matching holds the GIL, so more threads would only starve the event loop.
        self._matching = anyio.Semaphore(1)

    async def repository(self) -> "RestStaff":
        return self

    async def close(self) -> None:
        await self._changes.finish()
        await self._cache.close()
        await self._session.close()

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        with time_limit(STEP_SECONDS, PersonnelError(_TOO_SLOW)):
            found = [await _fetch(self._session, employee_id) for employee_id in ids]
        return {person.id: person for person in map(employee_of, filter(None, found))}

    async def ids(self) -> frozenset[str]:
        # The history may name someone whom the backend has since dropped.
        return (await self._history.changed_ids()).union(each.id for each in await self._cache.everyone())

    async def search(self, search: Search) -> Matches:
        everyone = await self._cache.everyone()
        async with self._matching:
            return await anyio.to_thread.run_sync(search.among, everyone)

    async def records(self, view: View) -> Sequence[Record]:
        everyone = await self._cache.everyone()
        async with self._matching:
            return await anyio.to_thread.run_sync(records_without_history, everyone, view)

    async def roll(self, today: date, hidden: Collection[str] = ()) -> Roll:
        everyone = await self._cache.everyone()
        async with self._matching:
            return await anyio.to_thread.run_sync(Roll.of, everyone, today, hidden)

    async def matching(self, filters: Filters) -> Collection[str]:
        passing = filter(filters.matches, await self._cache.everyone())
        async with self._matching:
            return await anyio.to_thread.run_sync(lambda: {person.id for person in passing})

    async def reporting_lines(self, today: date, branch: object = None) -> NoReturn:
        raise PersonnelError("The HR backend keeps no managers, so it gives no org chart.")

    async def changes(self, query: HistoryQuery) -> HistoryPage:
        return (await self._history.changes(query))._replace(caveat=_ONLY_OURS)

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        return await self._changes.run(self._editor.create(employee_id, values, author))

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        return await self._changes.run(self._editor.update(employee_id, values, author))

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee:
        return await self._changes.run(self._editor.deactivate(employee_id, left_on, author))


class StaffCache:
    """The backend's whole list, cached briefly.

    The backend's own `search` is never used: it may heed accents and word order, and may match birth dates.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._page_size = _PAGE_SIZE
        self._people: dict[str, Employee] = {}
        self._fresh_until = float("-inf")
        self._reading = SingleFlight(self._refresh)
        self._written_meanwhile: dict[str, Employee] = {}
        self._generation = 0

    async def everyone(self) -> list[Employee]:
        slow = PersonnelError("The HR backend is slow, and its list is still being read. Try again shortly.")
        with time_limit(WAIT_SECONDS, slow):
            while anyio.current_time() >= self._fresh_until:
                await self._reading.result()
        return list(self._people.values())

    def put(self, person: Employee) -> None:
        if self._reading.running:
            # Their page may have been read before the write.
            self._written_meanwhile[person.id] = person
        elif anyio.current_time() < self._fresh_until:
            self._people[person.id] = person

    def invalidate(self) -> None:
        """Something may have changed, so neither the cached list nor one that is being read will do."""
        self._fresh_until = float("-inf")
        self._generation += 1

    async def close(self) -> None:
        await self._reading.stop()

    async def _refresh(self) -> None:
        started, generation = anyio.current_time(), self._generation
        self._people, self._written_meanwhile = {}, {}
        slow = PersonnelError(f"The HR backend is too slow: its list took more than {READ_SECONDS:g} s.")
        with time_limit(READ_SECONDS, slow):
            people = await self._read()
            if people is None:
                # A change between two pages can move someone onto one that was already read.
                people = await self._read()
        if people is None:
            raise PersonnelError("The HR backend's pages hold fewer people than its `totalElements` says.")
        if generation == self._generation:
            self._people = people | self._written_meanwhile
            # A list that is cheap to read stays nearly live, and a costly one does not occupy the backend.
            ttl = (anyio.current_time() - started) * _TTL_PER_SECOND_READ
            ttl = min(max(ttl, MIN_TTL_SECONDS), MAX_TTL_SECONDS)
            self._fresh_until = anyio.current_time() + ttl

    async def _read(self) -> dict[str, Employee] | None:
        """None if someone is missing. It goes by the count, as the backend may cap the size of a page."""
        people: dict[str, Employee] = {}
        total = 0
        for number in count():
            query = f"page={number}&size={self._page_size}&sortBy=personaId&direction=ASC"
            response = await self._session.send("GET", f"/api/personas?{query}")
            if response.status in (400, 422) and self._page_size > _FALLBACK_PAGE_SIZE:
                self._page_size = _FALLBACK_PAGE_SIZE
                return await self._read()
            page = await anyio.to_thread.run_sync(lambda got: page_of(got.json()), response)
            known, total = len(people), max(total, page.total)
            if total > MAX_PEOPLE:
                raise PersonnelError(
                    f"The HR backend has {total:,} people, and search works with up to {MAX_PEOPLE:,}. "
                    "Get people by id, or import an export into the local store."
                )
            people |= {person.id: person for person in page.people}
            if len(people) >= total or len(people) == known:
                break
        return people if len(people) >= total else None


class Editor:
    """Each change is sent once, and recorded if the backend accepted it."""

    def __init__(self, session: Session, cache: StaffCache, history: LocalHistory) -> None:
        self._session = session
        self._cache = cache
        self._history = history
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        if employee_id is not None:
            raise PersonnelError("The HR backend chooses each new id. Give none.")
        _check(Employee(""), values, author)
        sent = with_values({}, values)
        async with self._writing("POST", "/api/personas", sent, author) as response:
            try:
                (answered,) = personas_in(response.json()).values()
                new = employee_of({**sent, **answered})
            except (PersonnelError, ValueError):
                raise OutcomeUnknown(
                    "The HR backend took the new person, but gave no readable one back."
                ) from None
            await self._record_change(None, new, author)
        return new

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        async with self._editing(employee_id) as persona:
            old = employee_of(persona)
            _check(old, values, author)
            sent = with_values(persona, values)
            if sent == persona:
                return old
            async with self._writing("PUT", _path_of(old.id), sent, author) as response:
                new = await self._as_saved(employee_of(sent), sent, response)
                await self._record_change(old, new, author)
        if "stated_status" in values and new.stated_status != "active":
            raise PersonnelError(f"The HR backend took the change, but left {quoted(old.id)} inactive.")
        return new

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee:
        if left_on is not None:
            raise PersonnelError("The HR backend keeps no leaving date. Give none.")
        async with self._editing(employee_id) as persona:
            old = employee_of(persona)
            new = replace(old, stated_status="inactive")
            if new != old:
                async with self._writing("DELETE", _path_of(old.id), None, author):
                    await self._record_change(old, new, author)
        return new

    @asynccontextmanager
    async def _editing(self, employee_id: str) -> AsyncIterator[Persona]:
        """A PUT sends the whole person, so of two changes at once the later would undo the earlier."""
        lock = self._locks.setdefault(employee_id, anyio.Lock())
        deadline = anyio.current_time() + STEP_SECONDS
        with time_limit(STEP_SECONDS, PersonnelError(_TOO_SLOW)):
            await lock.acquire()
        try:
            with time_limit(deadline - anyio.current_time(), PersonnelError(_TOO_SLOW)):
                persona = await _fetch(self._session, employee_id)
            if persona is None:
                raise UnknownEmployee(employee_id)
            yield persona
        finally:
            lock.release()

    @asynccontextmanager
    async def _writing(
        self, method: str, path: str, body: Persona | None, author: Author
    ) -> AsyncIterator[Response]:
        """Sends once. The block runs if the backend agreed, even if the caller has left, to record it."""
        with anyio.CancelScope(shield=True):
            try:
                with time_limit(STEP_SECONDS, OutcomeUnknown(_TOO_SLOW)):
                    response = await self._session.send(method, path, body)
                if not response.succeeded:
                    raise response.failure()
                yield response
            except OutcomeUnknown as error:
                self._cache.invalidate()
                logger.warning("%s %s by %s may have taken effect: %s", method, path, author.agent, error)
                raise PersonnelError(
                    f"{error} The change may have been made: look the person up before trying again."
                ) from None

    async def _as_saved(self, expected: Employee, sent: Persona, response: Response) -> Employee:
        """The backend may tidy or ignore a value, and need not answer with the person."""
        with suppress(PersonnelError, KeyError):
            return employee_of({**sent, **personas_in(response.json())[expected.id]})
        with suppress(PersonnelError), anyio.move_on_after(FOLLOW_UP_SECONDS):
            return employee_of(await _fetch(self._session, expected.id) or sent)
        return expected

    async def _record_change(self, old: Employee | None, new: Employee, author: Author) -> None:
        self._cache.put(new)
        change = Change.between(old, new, author)
        try:
            with anyio.fail_after(FOLLOW_UP_SECONDS):
                await self._history.record(change)
        except Exception as error:
            # The write is done, and an error would invite another. A database's message may quote values.
            logger.error(
                "Employee %s was %s by %s, but the history could not record it (%s).",
                *(quoted(new.id), change.action, author.agent, type(error).__name__),
            )


def _check(person: Employee, values: Values, author: Author) -> None:
    if unkept := sorted(values.keys() - {"name", "birth_date", "stated_status"}):
        raise PersonnelError(f"The HR backend does not keep {', '.join(unkept)}.")
    editing.updated(person, values, author.today, lambda _: None)


async def _fetch(session: Session, employee_id: str) -> Persona | None:
    # Servers and proxies resolve dots and slashes even when they are percent-encoded.
    if not employee_id.strip(". ") or not employee_id.isprintable() or set(employee_id) & set("/\\;%"):
        return None
    response = await session.send("GET", _path_of(employee_id))
    # 400 and 422 are for an id of the wrong type. A lenient backend answers "007" with person 7.
    return None if response.status in (400, 404, 422) else personas_in(response.json()).get(employee_id)


def _path_of(employee_id: str) -> str:
    return f"/api/personas/{quote(employee_id, safe='')}"
