# mypy: disable-error-code="import-not-found, untyped-decorator"
"""`greet` on one FastMCP server mounted in another, in the fastest settings that we found."""

import sys

import tuning
from fastmcp import FastMCP, settings

settings.telemetry_mode = "off"

template = FastMCP("template", dereference_schemas=False)
gateway = FastMCP("gateway", dereference_schemas=False)
gateway.mount(template, namespace="template")


@template.tool
async def greet(name: str) -> str:
    return f"Hello, {name}! Welcome to the HRM MCP Server."


if __name__ == "__main__":
    app = gateway.http_app(stateless_http=True, json_response=True)
    tuning.run(app, int(sys.argv[1]))
