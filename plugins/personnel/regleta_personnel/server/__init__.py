"""The MCP server, with the tools and arguments that its source can support."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import asynccontextmanager
from functools import reduce, wraps
from operator import or_
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import anyio
from mcp.server.mcpserver import MCPServer, ResourceSecurity
from mcp.types import ToolAnnotations

from regleta import MountContext, __version__
from regleta_personnel.application.access import SENSITIVE_SCOPE
from regleta_personnel.application.ports import StaffSource
from regleta_personnel.domain.employee import FIELDS
from regleta_personnel.server.counting import CountingHandlers
from regleta_personnel.server.filters import FilterArguments
from regleta_personnel.server.handlers import Handlers

Handler = Callable[..., Awaitable[Any]]

INSTRUCTIONS = (
    "A staff directory. Find people and their ids with search_employees. "
    f"Pay, birth_date, extra and future leaving dates are only for agents with the scope {SENSITIVE_SCOPE}. "
    "Heed an answer's note: it says so if the people are a fictional sample."
)
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_CHANGES = ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


def build_server(
    context: MountContext[Any], source: StaffSource, *closers: Callable[[], Awaitable[None]]
) -> MCPServer:
    @asynccontextmanager
    async def lifespan(_server: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                for close in closers:
                    await close()

    server = MCPServer(
        "personnel", version=__version__, instructions=INSTRUCTIONS, lifespan=lifespan, log_level=None
    )
    handlers = Handlers(source, context)
    counting = CountingHandlers(handlers.access)
    create: Handler = handlers.create_employee
    unsupported = set(FIELDS - source.fields)
    if "hired_on" in unsupported:
        unsupported |= {"hired_from", "hired_to", "hired_month", "on", "tenure"}
    if "manager_id" in unsupported:
        unsupported.add("reports")
    if "left_on" in unsupported:
        unsupported |= {"left_from", "left_to"}
    tools: list[tuple[Handler, str, ToolAnnotations]] = [
        (handlers.get_employee, "id", _READS),
        (handlers.search_employees, "name", _READS),
        (handlers.list_departments, "department", _READS),
        (handlers.org_chart, "manager_id", _READS),
        (counting.headcount, "id", _READS),
        (counting.statistics, "birth_date", _READS),
        (counting.turnover, "left_on", _READS),
        (handlers.changes, "id", _READS),
        (_without_fields(create, {"id"}) if source.chooses_ids else create, "name", _ADDS),
        (handlers.update_employee, "id", _CHANGES),
        (handlers.deactivate_employee, "id", _CHANGES),
    ]
    for handler, needed, annotations in tools:
        if needed in source.fields:
            server.add_tool(_without_fields(handler, unsupported), annotations=annotations)
    # An id is never a path, and may well look like one.
    any_id = ResourceSecurity(exempt_params={"id"})
    server.resource("employee://{id}", mime_type="application/json", security=any_id)(handlers.employee)
    server.prompt()(handlers.onboarding)
    return server


def _without_fields(handler: Handler, fields: Container[str]) -> Handler:
    """Takes `fields` out of a tool's signature, from which the SDK makes its schema."""

    @wraps(handler)
    async def wrapper(**given: Any) -> Any:
        return await handler(**given)

    signature = inspect.signature(handler)
    kept = [
        parameter.replace(annotation=_without_choices(parameter.annotation, fields))
        for parameter in _spelt_out(signature)
        if parameter.name not in fields
    ]
    wrapper.__signature__ = signature.replace(parameters=kept)  # type: ignore[attr-defined]
    return wrapper


def _spelt_out(signature: inspect.Signature) -> list[inspect.Parameter]:
    """With each filter in place of `**filters`."""
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    if "filters" not in signature.parameters:
        return named
    keyword = inspect.Parameter.KEYWORD_ONLY
    filters = [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in FilterArguments.__annotations__.items()
    ]
    return [*filters, *(each.replace(kind=keyword) for each in named)]


def _without_choices(annotation: Any, fields: Container[str]) -> Any:
    """Fields are also named among the choices of `sort` and `clear`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return origin[tuple(choice for choice in parts if choice.lstrip("-") not in fields)]
    kept = tuple(_without_choices(part, fields) for part in parts)
    if kept == parts:
        return annotation
    return reduce(or_, kept) if origin is UnionType else origin[kept]
