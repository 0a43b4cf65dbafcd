"""`greet` on the official SDK with no gateway: what the protocol alone costs.

Its arguments are a port, or `--stdio` and a name by which to find the process.
"""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server: MCPServer = MCPServer("bare", log_level=None)


@server.tool()
async def template_greet(name: str) -> str:
    return f"Hello, {name}! Welcome to the HRM MCP Server."


if __name__ == "__main__":
    if sys.argv[1] == "--stdio":
        server.run()
    else:
        app = server.streamable_http_app(stateless_http=True, json_response=True)
        uvicorn.run(app, port=int(sys.argv[1]), loop="uvloop", http="httptools", ws="none", access_log=False)
