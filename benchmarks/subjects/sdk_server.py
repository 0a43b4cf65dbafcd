# mypy: disable-error-code="import-not-found"
"""`greet` on the official SDK with no gateway: what the protocol alone costs.

Its arguments are a port, or `--stdio` and a name by which to find the process.
"""

import sys

import tuning
from mcp.server.mcpserver import MCPServer

server: MCPServer = MCPServer("bare", log_level=None)


@server.tool()
async def template_greet(name: str) -> str:
    return f"Hello, {name}! Welcome to the HRM MCP Server."


if __name__ == "__main__":
    if sys.argv[1] == "--stdio":
        tuning.rest_the_collector()
        server.run()
    else:
        app = server.streamable_http_app(stateless_http=True, json_response=True)
        tuning.run(app, int(sys.argv[1]))
