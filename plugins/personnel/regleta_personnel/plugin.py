"""The hooks. Each imports its own half, so the server loads no importer and the command no SDK."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from regleta import MountContext, hookimpl

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer
    from typer import Typer


@hookimpl
def regleta_server(context: MountContext[None]) -> MCPServer:
    from regleta_personnel.adapters.local import LocalStaff
    from regleta_personnel.server import build_server

    return build_server(LocalStaff(context.name, context.data_dir).repository)


@hookimpl
def regleta_commands(context_for: Callable[[str | None], MountContext[None]]) -> Typer:
    from regleta_personnel.commands import build_commands

    return build_commands(context_for)
