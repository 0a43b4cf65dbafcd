"""A server that tells which trace context reached it."""

import sys
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from opentelemetry import trace

PLUGIN = "from tests.support.traced import build_server\ndef regleta_server(): return build_server()"


def build_server():
    server = MCPServer("traced", log_level=None)

    @server.tool()
    async def seen(ctx: Context) -> dict[str, Any]:
        meta = ctx.request_context.params.get("_meta", {})
        headers = getattr(ctx.request_context.request, "headers", {})
        fields = ("traceparent", "tracestate", "baggage")
        return {
            "meta": {name: meta[name] for name in fields if name in meta},
            "headers": {name: headers[name] for name in fields if name in headers},
            "imported": [name for name in ("opentelemetry.sdk", "prometheus_client") if name in sys.modules],
        }

    @server.tool()
    def work() -> str:
        with trace.get_tracer("traced").start_as_current_span("inner work"):
            return "done"

    return server


if __name__ == "__main__":
    transport, *port = sys.argv[1:] or ["stdio"]
    build_server().run(transport, **({"port": int(port[0])} if port else {}))
