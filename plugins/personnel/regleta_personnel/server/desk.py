"""Where each call begins: who is asking, and how a failure is told."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime

from mcp.server.mcpserver.exceptions import ToolError

from regleta import current_agent
from regleta_personnel.application.ports import StaffSource
from regleta_personnel.application.visit import Visit
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee

Failure = Callable[[str], Exception]


@dataclass(frozen=True)
class Desk:
    source: StaffSource

    @asynccontextmanager
    async def visit(
        self, failure: Failure = ToolError, not_found: Failure = ToolError
    ) -> AsyncIterator[Visit]:
        """The SDK withholds the text of any exception but its own."""
        agent = current_agent()
        notice = None
        try:
            repository = await self.source.repository()
            notice = repository.notice
            yield Visit(repository, Author(agent.name, datetime.now().astimezone()), agent.scopes)
        except PersonnelError as error:
            kind = not_found if isinstance(error, UnknownEmployee) else failure
            raise kind(f"{error} {notice}" if notice else str(error)) from None
