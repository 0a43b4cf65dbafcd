"""What the use cases need from wherever the staff is kept."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Protocol

from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.editing import Author, Change, Values
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.history import HistoryPage, HistoryQuery
from regleta_personnel.domain.organisation import Branch, Line
from regleta_personnel.domain.search import Filters, Matches, Search
from regleta_personnel.domain.timeline import Record, View


class EmployeeRepository(Protocol):
    """The one port behind every tool. A change follows `domain.editing`, and is recorded with its author."""

    @property
    def fields(self) -> frozenset[str]:
        """Those that it keeps."""

    @property
    def notice(self) -> str | None:
        """What every answer must say about this data, such as that it is a sample."""

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        """Those that exist."""

    async def ids(self) -> frozenset[str]:
        """Of everyone whom an answer could name."""

    async def search(self, search: Search) -> Matches: ...

    async def records(self, view: View) -> Sequence[Record]:
        """Everyone's, with as much of their past as is known."""

    async def roll(self, today: date, hidden: Collection[str] = ()) -> Roll:
        """Of everyone but the `hidden`."""

    async def matching(self, filters: Filters) -> Collection[str]:
        """The ids of all who pass."""

    async def reporting_lines(self, today: date, branch: Branch) -> Mapping[str, Line]:
        """By id, with one manager's reports by name. Those that `branch` has no need of may be left out."""

    async def changes(self, query: HistoryQuery) -> HistoryPage: ...

    async def create(self, employee_id: str | None, values: Values, author: Author) -> Employee:
        """With no id, the repository chooses one."""

    async def update(self, employee_id: str, values: Values, author: Author) -> Employee: ...

    async def deactivate(self, employee_id: str, left_on: date | None, author: Author) -> Employee: ...


class StaffSource(Protocol):
    """Where a mount's repository comes from, for as long as the mount runs."""

    @property
    def fields(self) -> frozenset[str]:
        """Those that it keeps. A tool or an argument that needs another is not listed."""

    @property
    def chooses_ids(self) -> bool:
        """Whether a new employee's id is never the caller's to give."""

    async def repository(self) -> EmployeeRepository:
        """Asked on every call, since another process may import at any moment."""


class ImportTransaction(Protocol):
    """The store while one import has it to itself. If the import fails, nothing is kept."""

    def employees(self) -> dict[str, Employee]: ...

    def headers(self) -> dict[str, str]:
        """For each field, the header of the column that last filled it."""

    def edited_by_agents(self) -> set[str]:
        """The ids of those with a change in the history that came from no file."""

    def histories(self, ids: Collection[str]) -> Mapping[str, Sequence[Change]]:
        """Of those who have one, the oldest change first."""

    def code_names(self, field: str) -> dict[str, str]:
        """What each code in that field stands for."""

    def save_code_names(self, field: str, names: Mapping[str, str]) -> None: ...

    def rename(
        self,
        field: str,
        renamed: Mapping[str, str],
        changed: Sequence[tuple[Employee, Employee]],
        author: Author,
    ) -> None:
        """Nobody moves, so the history records it as FIELD_name, and earlier entries get the new names."""

    def record(self, entries: Sequence[Change]) -> None:
        """Adds to the history alone."""

    def save(
        self, changed: Sequence[tuple[Employee | None, Employee]], headers: Mapping[str, str], author: Author
    ) -> None:
        """Each person comes as they were, or None if they are new, and as they are now."""
