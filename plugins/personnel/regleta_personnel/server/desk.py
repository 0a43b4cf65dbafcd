"""Where each call begins: who is asking, and how a failure is told."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from mcp.server.mcpserver.exceptions import ToolError

from regleta import MountContext, current_agent
from regleta_personnel.application.ports import StaffSource
from regleta_personnel.application.visibility import HiddenIds, VisibleStaff
from regleta_personnel.application.visit import Visit
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.errors import PersonnelError, UnknownEmployee

Failure = Callable[[str], Exception]

_POLICIES_CACHED = 32


class Desk:
    def __init__(self, source: StaffSource, context: MountContext[Any]) -> None:
        self._source = source
        self._context = context
        self._hidden_by = lru_cache(_POLICIES_CACHED)(lambda _rules: HiddenIds())

    def forbids(self, tool: str) -> bool:
        """Whether the caller is denied the tool or must have it approved. No other way may do its job."""
        return self._context.forbids(tool)

    @asynccontextmanager
    async def visit(
        self, failure: Failure = ToolError, not_found: Failure = ToolError
    ) -> AsyncIterator[Visit]:
        """The SDK withholds the text of any exception but its own."""
        agent = current_agent()
        notice = None
        try:
            repository = await self._source.repository()
            if (rules := self._context.read_rules()) is not None:
                repository = VisibleStaff(repository, self._may_see, self._hidden_by(rules))
            notice = repository.notice
            yield Visit(repository, Author(agent.name, datetime.now().astimezone()), agent.scopes)
        except PersonnelError as error:
            kind = not_found if isinstance(error, UnknownEmployee) else failure
            raise kind(f"{error} {notice}" if notice else str(error)) from None

    def _may_see(self, employee_id: str) -> bool:
        return self._context.may_read(f"employee://{quote(employee_id, safe='', errors='replace')}")
