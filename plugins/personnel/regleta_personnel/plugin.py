"""The hooks. Each imports its own half, so the server loads no importer and the command no SDK."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, cast

from regleta import MountContext, RegletaError, hookimpl
from regleta_personnel.settings import Settings

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer
    from typer import Typer

    from regleta_personnel.adapters.local import LocalStaff

logger = logging.getLogger(__name__)


@hookimpl
def regleta_settings() -> type[Settings]:
    return Settings


@hookimpl
def regleta_server(context: MountContext[Settings]) -> MCPServer:
    from regleta_personnel.domain.employee import PersonnelError
    from regleta_personnel.server import build_server

    settings = context.settings
    try:
        local = _local_staff(context)
        if settings.source == "local":
            if settings.backend_url or settings.backend_email:
                logger.warning('Mount %s uses its backend settings only with source = "rest".', context.name)
            return build_server(context, local, local.close)

        from regleta_personnel.adapters.rest import RestStaff

        backend = RestStaff(
            url=settings.backend(context.variables),
            email=settings.backend_email,
            password=settings.backend_password.get_secret_value() if settings.backend_password else None,
            history=local.store,
        )
        return build_server(context, backend, backend.close, local.close)
    except PersonnelError as error:
        raise RegletaError(str(error)) from error


@hookimpl
def regleta_health(context: MountContext[Settings]) -> Callable[[], Awaitable[None]] | None:
    from regleta_personnel.domain.employee import PersonnelError

    async def check() -> None:
        try:
            await _local_staff(context).check()
        except PersonnelError as error:
            raise RegletaError(str(error)) from error

    return check if context.settings.database or context.settings.source == "local" else None


@hookimpl
def regleta_is_sample(context: MountContext[Settings]) -> bool:
    from regleta_personnel.domain.employee import PersonnelError

    try:
        return context.settings.source == "local" and _local_staff(context).serves_sample()
    except PersonnelError:
        return False  # A store that cannot be read is no sample, and the mount's calls will say why.


@hookimpl
def regleta_commands(context_for: Callable[[str | None], MountContext[Settings]]) -> Typer:
    from regleta_personnel.commands import build_commands

    return build_commands(context_for)


def _local_staff(context: MountContext[Settings]) -> LocalStaff:
    from regleta_personnel.adapters.local import LocalStaff

    settings = context.settings
    if settings._local_staff is None:
        memory = context if settings.source == "local" else None
        settings._local_staff = LocalStaff(
            context.name, context.data_dir, settings.database, base_dir=context.base_dir, memory=memory
        )
    return cast(LocalStaff, settings._local_staff)
