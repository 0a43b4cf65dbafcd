"""Access control: which fields and which people a caller may see. It is decided here alone."""

import asyncio
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.editing import Author, Values, unknown_manager
from regleta_personnel.domain.employee import (
    PUBLIC_FIELDS,
    SENSITIVE_FIELDS,
    Employee,
    PersonnelError,
    UnknownEmployee,
    quoted,
)
from regleta_personnel.domain.history import HistoryPage, HistoryQuery
from regleta_personnel.domain.organisation import Branch, Line
from regleta_personnel.domain.search import Filters, Matches, Search
from regleta_personnel.domain.timeline import Record, View

SENSITIVE_SCOPE = "personnel:sensitive"

Answer = dict[str, Any]

MaySee = Callable[[str], bool]


@dataclass(frozen=True)
class Access:
    """The staff as one caller may use it, for the length of one call."""

    repository: EmployeeRepository
    author: Author
    scopes: Container[str]

    @property
    def today(self) -> date:
        return self.author.today

    @property
    def has_sensitive_scope(self) -> bool:
        return SENSITIVE_SCOPE in self.scopes

    def require(self, fields: Iterable[str | None], use: str) -> None:
        """Called before any data is read, so that a refusal tells nothing of it."""
        if not self.has_sensitive_scope and (
            refused := [name for name in fields if name in SENSITIVE_FIELDS]
        ):
            raise PersonnelError(f"To {use} {' or '.join(refused)} needs the scope {SENSITIVE_SCOPE}.")

    def require_kept(self, field: str) -> None:
        """Otherwise everyone would seem to have no value in it."""
        if field not in self.repository.fields:
            raise PersonnelError(f"This staff's source does not keep {field}.")

    def plans_note(self, filters: Filters, last: date = date.min) -> str | None:
        """For a question about the days up to `last`. It is said whether or not anyone is to leave."""
        if filters.left_from or filters.left_to:
            last = max(last, filters.left_to or date.max)
        if self.has_sensitive_scope or last <= self.today:
            return None
        return f"Leaving dates that are still to come count only with the scope {SENSITIVE_SCOPE}."

    def public(self, person: Employee) -> Answer:
        person = person.without_planned_leaving(self.today)
        return {name: getattr(person, name) for name in PUBLIC_FIELDS} | {"status": person.status(self.today)}

    def visible(self, person: Employee) -> Answer:
        shown = self.public(person)
        if self.has_sensitive_scope:
            shown |= {name: getattr(person, name) for name in ("left_on", *SENSITIVE_FIELDS)}
            shown["extra"] = {**person.extra}
        return shown

    def about(self, person: Employee, *notes: str | None) -> Answer:
        """The whole answer, where it is one employee."""
        waiting = f"They start on {person.hired_on}, and are inactive until then."
        return self.with_note(
            self.visible(person), waiting if person.is_yet_to_start(self.today) else None, *notes
        )

    def with_note(self, answer: Answer, *notes: str | None) -> Answer:
        note = " ".join(filter(None, [*notes, self.repository.notice]))
        return answer | {"note": note} if note else answer

    async def employee(self, employee_id: str) -> Employee:
        employee_id = employee_id.strip()
        if (person := (await self.repository.get([employee_id])).get(employee_id)) is None:
            raise UnknownEmployee(employee_id)
        return person


class HiddenIds:
    """Those that one policy hides. It is asked about each id once, as a staff may have 100,000."""

    def __init__(self) -> None:
        self._asked: frozenset[str] = frozenset()
        self._hidden: frozenset[str] = frozenset()
        self._lock = asyncio.Lock()

    async def among(self, ids: frozenset[str], may_see: MaySee) -> frozenset[str]:
        def ask() -> frozenset[str]:
            return (self._hidden & ids).union(each for each in ids - self._asked if not may_see(each))

        async with self._lock:
            if ids is not self._asked:
                self._hidden, self._asked = await asyncio.to_thread(ask), ids
            return self._hidden


@dataclass(frozen=True)
class VisibleStaff:
    """The repository for a caller whose policy hides some people: to it, they do not exist."""

    everyone: EmployeeRepository
    may_see: MaySee
    hidden: HiddenIds

    @property
    def fields(self) -> frozenset[str]:
        return self.everyone.fields

    @property
    def notice(self) -> str | None:
        return self.everyone.notice

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        return await self.everyone.get(set(filter(self.may_see, ids)))

    async def ids(self) -> frozenset[str]:
        return await self.everyone.ids() - await self._hidden()

    async def search(self, search: Search) -> Matches:
        page, total = await self.everyone.search(replace(search, hidden=await self._hidden()))
        # Someone may have been added between the two reads.
        shown = [person for person in page if self.may_see(person.id)]
        return Matches(shown, total - len(page) + len(shown))

    async def records(self, view: View) -> Sequence[Record]:
        records, hidden = await self.everyone.records(view), await self._hidden()
        return await asyncio.to_thread(lambda: [each for each in records if each.id not in hidden])

    async def roll(self, today: date, hidden: Collection[str] = ()) -> Roll:
        return await self.everyone.roll(today, (await self._hidden()).union(hidden))

    async def matching(self, filters: Filters) -> Collection[str]:
        return await self.everyone.matching(replace(filters, hidden=await self._hidden()))

    async def reporting_lines(self, today: date, branch: Branch) -> Mapping[str, Line]:
        return await self.everyone.reporting_lines(today, branch._replace(hidden=await self._hidden()))

    async def changes(self, query: HistoryQuery) -> HistoryPage:
        if query.employee_id is not None:
            self._check_visible(query.employee_id)
        page = await self.everyone.changes(replace(query, hidden=await self._hidden()))
        shown = [change for change in page.changes if self.may_see(change.employee_id)]
        return page._replace(changes=shown, total=page.total - len(page.changes) + len(shown))

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        # The same words whether or not someone has the id.
        if employee_id is not None and not self.may_see(employee_id):
            raise PersonnelError(f"This agent may not use the id {quoted(employee_id)}. Give another.")
        await self._check_manager(employee_id, values)
        return await self.everyone.create(employee_id, values, author)

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee:
        self._check_visible(employee_id)
        await self._check_manager(employee_id, values)
        return await self.everyone.update(employee_id, values, author)

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee:
        self._check_visible(employee_id)
        return await self.everyone.deactivate(employee_id, left_on, author)

    async def _hidden(self) -> frozenset[str]:
        return await self.hidden.among(await self.everyone.ids(), self.may_see)

    def _check_visible(self, employee_id: str) -> None:
        if not self.may_see(employee_id):
            raise UnknownEmployee(employee_id)

    async def _check_manager(self, employee_id: str | None, values: Values) -> None:
        """A hidden manager may be kept, but not chosen."""
        manager_id = values.get("manager_id")
        if manager_id is None or self.may_see(manager_id):
            return
        people = await self.everyone.get([employee_id] if employee_id else [])
        if all(person.manager_id != manager_id for person in people.values()):
            raise unknown_manager(manager_id)
