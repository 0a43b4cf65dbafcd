"""The hooks: the one place where the layers are wired together and handed to Regleta."""

from mcp.server.mcpserver import MCPServer

from regleta import MountContext, hookimpl
from regleta_template.adapters import RunningGateway, SystemClock
from regleta_template.application import CheckHealth
from regleta_template.server import build_server


@hookimpl
def regleta_server(context: MountContext[None]) -> MCPServer:
    return build_server(CheckHealth(SystemClock(), RunningGateway(context.mounts)))
