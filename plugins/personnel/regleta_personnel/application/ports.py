"""What the use cases need from wherever the staff is kept."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Matches, Search


class EmployeeRepository(Protocol):
    """The one port behind every tool."""

    @property
    def notice(self) -> str | None:
        """What every answer must say about this data, such as that it is a sample."""

    async def get(self, employee_id: str) -> Employee | None: ...

    async def search(self, search: Search) -> Matches: ...

    async def departments(self) -> Sequence[str]: ...


class ImportTransaction(Protocol):
    """The store while one import has it to itself. If the import fails, nothing is kept."""

    def employees(self) -> dict[str, Employee]: ...

    def headers(self) -> dict[str, str]:
        """For each field, the header of the column that last filled it."""

    def save(
        self, added: Sequence[Employee], updated: Sequence[Employee], headers: Mapping[str, str]
    ) -> None: ...
