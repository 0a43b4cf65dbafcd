"""The tools, the resource and the prompt. Each takes its arguments and calls a use case as the caller."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, Unpack, cast
from urllib.parse import quote

from mcp import MCPError
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError, ToolError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS
from pydantic import Field

from regleta import MountContext, current_agent
from regleta_personnel.application import changes, chart, history, queries
from regleta_personnel.application.access import Access, HiddenIds, VisibleStaff
from regleta_personnel.application.ports import StaffSource
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import PayPeriod, PersonnelError, UnknownEmployee
from regleta_personnel.domain.history import HistoryQuery
from regleta_personnel.domain.search import Search, SortField
from regleta_personnel.server.filters import FilterArguments, filters_of
from regleta_personnel.server.schemas import (
    BirthDate,
    ChangesAnswer,
    ChartAnswer,
    Clearable,
    Currency,
    Day,
    DepartmentsAnswer,
    Depth,
    EmployeeAnswer,
    Extra,
    Fields,
    Id,
    Salary,
    SearchAnswer,
    Sort,
    Text,
)

Failure = Callable[[str], Exception]

_POLICIES_CACHED = 32

DEFAULT_LIMIT = 20
MAX_LIMIT = 200


class Handlers:
    def __init__(self, source: StaffSource, context: MountContext[Any]) -> None:
        self._source = source
        self._context = context
        self._hidden_by = lru_cache(_POLICIES_CACHED)(lambda _rules: HiddenIds())

    async def get_employee(self, id: Id) -> EmployeeAnswer:
        """Get one employee by id, whether they still work here or have left."""
        async with self.access() as access:
            return cast(EmployeeAnswer, await queries.get_employee(access, id))

    async def search_employees(
        self,
        *,
        status: Annotated[
            Literal["active", "inactive", "all"] | None,
            Field(description="By default active, or all with left_from or left_to"),
        ] = None,
        sort: Annotated[Sort | None, Field(description="A minus reverses; by default, best match")] = None,
        fields: Fields = None,
        limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, description="People per page")] = DEFAULT_LIMIT,
        cursor: Annotated[Text | None, Field(description="`next` from the same search's last page")] = None,
        **filters: Unpack[FilterArguments],
    ) -> SearchAnswer:
        """Search the staff, ignoring accents, case and word order, or list it with no query.

        The start of a word is enough, and a typo is forgiven.
        """
        async with self.access() as access:
            asked = filters_of(access, filters)
            status = status or ("all" if asked.left_from or asked.left_to else "active")
            search = Search(
                **vars(replace(asked, status=None if status == "all" else status)),
                sort=cast(SortField, sort.lstrip("-")) if sort else None,
                descending=sort is not None and sort.startswith("-"),
                limit=limit,
            )
            return cast(SearchAnswer, await queries.search_employees(access, search, cursor, fields or ()))

    async def list_departments(self) -> DepartmentsAnswer:
        """List the departments, each with how many people it employs today."""
        async with self.access() as access:
            return cast(DepartmentsAnswer, await queries.list_departments(access))

    async def org_chart(
        self,
        id: Annotated[Text | None, Field(description="Who is at the top; by default, everyone's top")] = None,
        depth: Depth = None,
        include_inactive: Annotated[bool, Field(description="Also show people who have left")] = False,
    ) -> ChartAnswer:
        """Show who reports to whom, as a tree. With an id, also that person's managers, nearest first."""
        async with self.access() as access:
            answer = await chart.org_chart(access, _given(id), depth, with_inactive=include_inactive)
            return cast(ChartAnswer, answer)

    async def changes(
        self,
        *,
        id: Annotated[Text | None, Field(description="Only this employee's")] = None,
        field: Annotated[Text | None, Field(description="Only changes to this field, such as title")] = None,
        since: Annotated[Day | None, Field(description="Recorded on this day or later")] = None,
        limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, description="Changes per page")] = DEFAULT_LIMIT,
        cursor: Annotated[Text | None, Field(description="`next` from the last page")] = None,
    ) -> ChangesAnswer:
        """List who changed what and when, newest first, with each old and new value."""
        async with self.access() as access:
            offset = queries.offset_of(cursor)
            asked = HistoryQuery(
                employee_id=_given(id), field=_given(field), since=since, offset=offset, limit=limit
            )
            if asked.employee_id is not None:
                self._require_lookup()
            elif self._context.forbids("search_employees"):
                raise PersonnelError("This agent's policy does not let it list people. Give an id.")
            return cast(ChangesAnswer, await history.list_changes(access, asked))

    async def create_employee(
        self,
        *,
        name: Text,
        id: Annotated[Text | None, Field(description="By default, the next free number")] = None,
        email: Text | None = None,
        phone: Text | None = None,
        title: Text | None = None,
        department: Text | None = None,
        manager_id: Text | None = None,
        location: Text | None = None,
        hired_on: Annotated[Day | None, Field(description="Without it, they count on every past day")] = None,
        salary: Salary = None,
        currency: Currency = None,
        pay_period: PayPeriod | None = None,
        birth_date: BirthDate = None,
        extra: Extra = None,
    ) -> EmployeeAnswer:
        """Add an employee. Search first, since two people may have one name and nobody can be deleted."""
        given = {
            "name": name,
            "email": email,
            "phone": phone,
            "title": title,
            "department": department,
            "manager_id": manager_id,
            "location": location,
            "hired_on": hired_on,
            "salary": salary,
            "currency": currency,
            "pay_period": pay_period,
            "birth_date": birth_date,
            "extra": extra,
        }
        async with self.access() as access:
            return cast(EmployeeAnswer, await changes.create_employee(access, id, given))

    async def update_employee(
        self,
        *,
        id: Id,
        name: Text | None = None,
        email: Text | None = None,
        phone: Text | None = None,
        title: Text | None = None,
        department: Text | None = None,
        manager_id: Text | None = None,
        location: Text | None = None,
        hired_on: Day | None = None,
        left_on: Day | None = None,
        status: Annotated[Literal["active"] | None, Field(description="Brings back someone who left")] = None,
        salary: Salary = None,
        currency: Currency = None,
        pay_period: PayPeriod | None = None,
        birth_date: BirthDate = None,
        extra: Extra = None,
        clear: Annotated[list[Clearable] | None, Field(description="The fields to empty")] = None,
    ) -> EmployeeAnswer:
        """Change an employee. A field that is left out, or null, stays as it is."""
        given = {
            "name": name,
            "email": email,
            "phone": phone,
            "title": title,
            "department": department,
            "manager_id": manager_id,
            "location": location,
            "hired_on": hired_on,
            "left_on": left_on,
            "stated_status": status,
            "salary": salary,
            "currency": currency,
            "pay_period": pay_period,
            "birth_date": birth_date,
            "extra": extra,
        }
        async with self.access() as access:
            may_deactivate = not self._context.forbids("deactivate_employee")
            answer = await changes.update_employee(
                access, id, given, clear or (), may_deactivate=may_deactivate
            )
            return cast(EmployeeAnswer, answer)

    async def deactivate_employee(
        self,
        id: Id,
        left_on: Annotated[Day | None, Field(description="Last day; by default today")] = None,
    ) -> EmployeeAnswer:
        """Record that an employee has left. They are kept, as inactive."""
        async with self.access() as access:
            may_update = not self._context.forbids("update_employee")
            answer = await changes.deactivate_employee(access, id, left_on, may_update=may_update)
            return cast(EmployeeAnswer, answer)

    async def employee(self, id: str) -> EmployeeAnswer:
        """One employee, by id."""
        async with self.access(ResourceError, ResourceNotFoundError) as access:
            self._require_lookup()
            return cast(EmployeeAnswer, await queries.get_employee(access, id))

    async def onboarding(self, id: Id) -> str:
        """Write an onboarding plan for an employee, with their manager and team."""
        failures = partial(MCPError, INTERNAL_ERROR), partial(MCPError, INVALID_PARAMS)
        async with self.access(*failures) as access:
            self._require_lookup()
            return await queries.onboarding_prompt(
                access, id, with_team=not self._context.forbids("search_employees")
            )

    def _require_lookup(self) -> None:
        """The resource, the prompt and `changes` must not be a way around a policy on the tool."""
        if self._context.forbids("get_employee"):
            raise PersonnelError("This agent's policy does not let it look up an employee in this way.")

    @asynccontextmanager
    async def access(
        self, failure: Failure = ToolError, not_found: Failure = ToolError
    ) -> AsyncIterator[Access]:
        """Begins every call. It converts errors, as the SDK hides the text of any exception but its own."""
        agent = current_agent()
        notice = None
        try:
            repository = await self._source.repository()
            if (rules := self._context.read_rules()) is not None:
                repository = VisibleStaff(repository, self._may_see, self._hidden_by(rules))
            notice = repository.notice
            yield Access(repository, Author(agent.name, datetime.now().astimezone()), agent.scopes)
        except PersonnelError as error:
            kind = not_found if isinstance(error, UnknownEmployee) else failure
            raise kind(f"{error} {notice}" if notice else str(error)) from None

    def _may_see(self, employee_id: str) -> bool:
        return self._context.may_read(f"employee://{quote(employee_id, safe='', errors='replace')}")


def _given(text: str | None) -> str | None:
    return (text or "").strip() or None
