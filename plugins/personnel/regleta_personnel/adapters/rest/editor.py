"""Changes: each is sent once, and recorded if the backend took it."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import date
from weakref import WeakValueDictionary

import anyio

from regleta_personnel.adapters.rest.connection import Reply, Unsettled, within
from regleta_personnel.adapters.rest.lookup import fetch, path_of
from regleta_personnel.adapters.rest.personas import Persona, employee_of, personas_in, with_values
from regleta_personnel.adapters.rest.roster import Roster
from regleta_personnel.adapters.rest.session import Session
from regleta_personnel.domain import editing
from regleta_personnel.domain.editing import Author, Change, Values
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee, quoted

# A change reads, writes, checks and records. Together they stay under a mount's default timeout.
STEP_SECONDS = 20.0
AFTERWARDS_SECONDS = 5.0
TOO_SLOW = f"The HR backend is too slow: the call did not end in {STEP_SECONDS:g} s."

Record = Callable[[Change], Awaitable[object]]

logger = logging.getLogger(__name__)


class Editor:
    def __init__(self, session: Session, roster: Roster, record: Record) -> None:
        self._session = session
        self._roster = roster
        self._record = record
        self._locks: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        if employee_id is not None:
            raise PersonnelError("The HR backend chooses each new id. Give none.")
        _check(Employee(""), values, author)
        sent = with_values({}, values)
        async with self._writing("POST", "/api/personas", sent, author) as reply:
            try:
                (answered,) = personas_in(reply.json()).values()
                new = employee_of({**sent, **answered})
            except (PersonnelError, ValueError):
                raise Unsettled(
                    "The HR backend took the new person, but gave no readable one back."
                ) from None
            await self._note(None, new, author)
        return new

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        async with self._editing(employee_id) as persona:
            old = employee_of(persona)
            _check(old, values, author)
            sent = with_values(persona, values)
            if sent == persona:
                return old
            async with self._writing("PUT", path_of(old.id), sent, author) as reply:
                new = await self._as_saved(employee_of(sent), sent, reply)
                await self._note(old, new, author)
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
                async with self._writing("DELETE", path_of(old.id), None, author):
                    await self._note(old, new, author)
        return new

    @asynccontextmanager
    async def _editing(self, employee_id: str) -> AsyncIterator[Persona]:
        """A PUT sends the whole person, so of two changes at once the later would undo the earlier."""
        lock = self._locks.setdefault(employee_id, anyio.Lock())
        deadline = anyio.current_time() + STEP_SECONDS
        with within(STEP_SECONDS, PersonnelError(TOO_SLOW)):
            await lock.acquire()
        try:
            with within(deadline - anyio.current_time(), PersonnelError(TOO_SLOW)):
                persona = await fetch(self._session, employee_id)
            if persona is None:
                raise UnknownEmployee(employee_id)
            yield persona
        finally:
            lock.release()

    @asynccontextmanager
    async def _writing(
        self, method: str, path: str, body: Persona | None, author: Author
    ) -> AsyncIterator[Reply]:
        """Sends once. The block runs if the backend agreed, even if the caller has left, to record it."""
        with anyio.CancelScope(shield=True):
            try:
                with within(STEP_SECONDS, Unsettled(TOO_SLOW)):
                    reply = await self._session.send(method, path, body)
                if not reply.succeeded:
                    raise reply.failure()
                yield reply
            except Unsettled as error:
                self._roster.doubt()
                logger.warning("%s %s by %s may have taken effect: %s", method, path, author.agent, error)
                raise PersonnelError(
                    f"{error} The change may have been made: look the person up before trying again."
                ) from None

    async def _as_saved(self, expected: Employee, sent: Persona, reply: Reply) -> Employee:
        """The backend may tidy or ignore a value, and need not answer with the person."""
        with suppress(PersonnelError, KeyError):
            return employee_of({**sent, **personas_in(reply.json())[expected.id]})
        with suppress(PersonnelError), anyio.move_on_after(AFTERWARDS_SECONDS):
            return employee_of(await fetch(self._session, expected.id) or sent)
        return expected

    async def _note(self, old: Employee | None, new: Employee, author: Author) -> None:
        self._roster.put(new)
        change = Change.between(old, new, author)
        try:
            with anyio.fail_after(AFTERWARDS_SECONDS):
                await self._record(change)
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
