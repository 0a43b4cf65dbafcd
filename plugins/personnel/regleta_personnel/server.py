"""MCP handlers: each one takes the arguments, calls a use case and words the answer."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import date, datetime
from typing import Annotated, Literal, NotRequired, cast

from mcp.server.mcpserver import MCPServer, ResourceSecurity
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError, ToolError
from mcp.types import ToolAnnotations
from pydantic import Field
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from regleta import __version__, current_agent
from regleta_personnel.application.directory import SENSITIVE_SCOPE, Directory
from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.employee import Status
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee

DEFAULT_LIMIT = 20
MAX_LIMIT = 200

INSTRUCTIONS = (
    "A staff directory. Find people with search_employees, and follow a manager_id with get_employee. "
    f"salary, birth_date and extra are shown only to agents with the scope {SENSITIVE_SCOPE}. "
    "Until a staff list is imported the people are a fictional sample, and every answer's note says so."
)
READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)

# Models often send an id, or a department's code, as a number.
Text = Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)]


class Employee(TypedDict):
    id: str
    name: str | None
    email: str | None
    phone: str | None
    title: str | None
    department: str | None
    manager_id: str | None
    location: str | None
    hired_on: date | None
    left_on: date | None
    status: Status
    salary: NotRequired[float | None]
    birth_date: NotRequired[date | None]
    extra: NotRequired[dict[str, str]]


class EmployeeAnswer(Employee):
    note: NotRequired[str]


class SearchAnswer(TypedDict):
    items: list[Employee]
    total: int
    next: str | None
    note: NotRequired[str]


def build_server(repository: Callable[[], Awaitable[EmployeeRepository]]) -> MCPServer:
    server: MCPServer = MCPServer("personnel", version=__version__, instructions=INSTRUCTIONS, log_level=None)

    @asynccontextmanager
    async def directory(
        failure: type[Exception] = ToolError, not_found: type[Exception] = ToolError
    ) -> AsyncIterator[Directory]:
        """The caller's view of the staff. The SDK withholds the text of any exception but its own."""
        try:
            yield Directory(await repository(), current_agent().scopes, datetime.now().astimezone().date())
        except UnknownEmployee as error:
            raise not_found(str(error)) from error
        except PersonnelError as error:
            raise failure(str(error)) from error

    @server.tool(annotations=READ_ONLY)
    async def get_employee(id: Annotated[Text, Field(description="The employee's id")]) -> EmployeeAnswer:
        """Get one employee by id, whether they still work here or have left."""
        async with directory() as staff:
            return cast(EmployeeAnswer, await staff.get(id))

    @server.tool(annotations=READ_ONLY)
    async def search_employees(
        query: Annotated[
            Text | None,
            Field(description="Words from a name, id, email, phone, title, department or location"),
        ] = None,
        department: Annotated[Text | None, Field(description="A department's whole name")] = None,
        status: Annotated[
            Literal["active", "inactive", "all"], Field(description="Those who have left are inactive")
        ] = "active",
        limit: Annotated[int, Field(ge=1, le=MAX_LIMIT, description="People per page")] = DEFAULT_LIMIT,
        cursor: Annotated[Text | None, Field(description="`next` from the same search's last page")] = None,
    ) -> SearchAnswer:
        """Search the staff, ignoring accents, case and word order, or list it with no query.

        The start of a word is enough. People who have left are omitted unless `status` asks for them.
        """
        async with directory() as staff:
            found = await staff.search(
                query=query or "",
                department=department or "",
                status=None if status == "all" else status,
                limit=limit,
                cursor=cursor or "",
            )
            return cast(SearchAnswer, found)

    # An id is never a path, and may well look like one.
    @server.resource(
        "employee://{id}", mime_type="application/json", security=ResourceSecurity(exempt_params={"id"})
    )
    async def employee(id: str) -> EmployeeAnswer:
        """One employee, by id."""
        async with directory(ResourceError, ResourceNotFoundError) as staff:
            return cast(EmployeeAnswer, await staff.get(id))

    return server
