# mypy: disable-error-code="import-not-found"
"""FastMCP's proxy in the fastest settings that we found. Takes a URL or a command, and then the port."""

import sys

import tuning
import uvloop
from fastmcp import Client, FastMCP, settings
from fastmcp.client.transports import StdioTransport
from fastmcp.server.providers.proxy import ProxyProvider

settings.telemetry_mode = "off"


async def serve(target: str, arguments: list[str], port: int) -> None:
    transport = target if target.startswith("http://") else StdioTransport(target, arguments)
    # One client that stays connected. By default the proxy opens a session for every call.
    async with Client(transport) as client:
        gateway = FastMCP("gateway", providers=[ProxyProvider(lambda: client)], dereference_schemas=False)
        await tuning.serve(gateway.http_app(stateless_http=True, json_response=True), port)


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], sys.argv[2:-1], int(sys.argv[-1])))
