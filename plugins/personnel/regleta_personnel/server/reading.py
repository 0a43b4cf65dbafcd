"""The tools, the resource and the prompt that change nothing."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, cast

from mcp import MCPError
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS
from pydantic import Field

from regleta_personnel.application import charting, counting, finding, onboarding
from regleta_personnel.application.visit import SENSITIVE_SCOPE
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.domain.search import Search, SortField
from regleta_personnel.server import shapes
from regleta_personnel.server.arguments import Day, Id, Text
from regleta_personnel.server.desk import Desk

DEFAULT_LIMIT = 20
MAX_LIMIT = 200

Query = Annotated[
    Text | None,
    Field(description="Words from a name or id, or any email, phone, title, department or location"),
]
Sort = Literal[
    "name", "-name", "hired_on", "-hired_on", "left_on", "-left_on",
    "salary", "-salary", "birth_date", "-birth_date",
]  # fmt: skip
Grouping = Annotated[
    Text | None,
    Field(
        description=f"One of: {', '.join(counting.PUBLIC_GROUPINGS)}. "
        f"With the scope {SENSITIVE_SCOPE}, also salary, birth_year or extra.COLUMN"
    ),
]
Depth = Annotated[
    int | None,
    Field(ge=0, le=charting.MOST_LEVELS, description="Levels of reports; 1 is direct reports only"),
]


@dataclass(frozen=True)
class Reading:
    desk: Desk

    async def get_employee(self, id: Id) -> shapes.EmployeeAnswer:
        """Get one employee by id, whether they still work here or have left."""
        async with self.desk.visit() as visit:
            return cast(shapes.EmployeeAnswer, await finding.get_employee(visit, id))

    async def search_employees(
        self,
        *,
        query: Query = None,
        department: Annotated[Text | None, Field(description="A department's whole name")] = None,
        title: Annotated[Text | None, Field(description="Whole words of a job title")] = None,
        location: Annotated[Text | None, Field(description="Whole words of a location")] = None,
        manager_id: Annotated[Text | None, Field(description="Finds this employee's direct reports")] = None,
        hired_from: Annotated[Day | None, Field(description="Hired on this day or later")] = None,
        hired_to: Annotated[Day | None, Field(description="Hired on this day or earlier")] = None,
        status: Annotated[
            Literal["active", "inactive", "all"], Field(description="Those who have left are inactive")
        ] = "active",
        sort: Annotated[Sort | None, Field(description="A minus reverses; by default, best match")] = None,
        limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, description="People per page")] = DEFAULT_LIMIT,
        cursor: Annotated[Text | None, Field(description="`next` from the same search's last page")] = None,
    ) -> shapes.SearchAnswer:
        """Search the staff, ignoring accents, case and word order, or list it with no query.

        The start of a word is enough, and a typo is forgiven. People who have left are omitted unless
        `status` asks for them.
        """
        async with self.desk.visit() as visit:
            search = Search(
                today=visit.today,
                query=_given(query) or "",
                department=_given(department),
                title=_given(title),
                location=_given(location),
                manager_id=_given(manager_id),
                hired_from=hired_from,
                hired_to=hired_to,
                status=None if status == "all" else status,
                sort=cast(SortField, sort.lstrip("-")) if sort else None,
                descending=sort is not None and sort.startswith("-"),
                limit=limit,
            )
            return cast(shapes.SearchAnswer, await finding.search_employees(visit, search, cursor))

    async def list_departments(self) -> shapes.DepartmentsAnswer:
        """List the departments, each with how many people it employs today."""
        async with self.desk.visit() as visit:
            return cast(shapes.DepartmentsAnswer, await counting.list_departments(visit))

    async def org_chart(
        self,
        id: Annotated[Text | None, Field(description="Who is at the top; by default, everyone's top")] = None,
        depth: Depth = None,
        include_inactive: Annotated[bool, Field(description="Also show people who have left")] = False,
    ) -> shapes.ChartAnswer:
        """Show who reports to whom, as a tree. With an id, also that person's managers, nearest first."""
        async with self.desk.visit() as visit:
            chart = await charting.org_chart(visit, _given(id), depth, with_inactive=include_inactive)
            return cast(shapes.ChartAnswer, chart)

    async def headcount(
        self,
        by: Grouping = None,
        on: Annotated[Day | None, Field(description="Any day; by default, today")] = None,
    ) -> shapes.HeadcountAnswer:
        """Count the people employed on a day, those who have left since included, in all and by group."""
        async with self.desk.visit() as visit:
            return cast(shapes.HeadcountAnswer, await counting.headcount(visit, _given(by), on))

    async def employee(self, id: str) -> shapes.EmployeeAnswer:
        """One employee, by id."""
        async with self.desk.visit(ResourceError, ResourceNotFoundError) as visit:
            self._require_lookup()
            return cast(shapes.EmployeeAnswer, await finding.get_employee(visit, id))

    async def onboarding(self, id: Id) -> str:
        """Write an onboarding plan for an employee, with their manager and team."""
        failures = partial(MCPError, INTERNAL_ERROR), partial(MCPError, INVALID_PARAMS)
        async with self.desk.visit(*failures) as visit:
            self._require_lookup()
            return await onboarding.briefing(visit, id, with_team=not self.desk.forbids("search_employees"))

    def _require_lookup(self) -> None:
        if self.desk.forbids("get_employee"):
            raise PersonnelError("This agent's policy does not let it look up an employee in this way.")


def _given(text: str | None) -> str | None:
    return (text or "").strip() or None
