"""What a start leaves for later. The gateway starts cold here, as a forked one has imported it all."""

from tests.support.processes import REGLETA

OBSERVER = """
import sys

from mcp import types
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel, TypeAdapter

class Own(BaseModel):
    pass

def regleta_server():
    server = MCPServer("observer", log_level=None)

    @server.tool()
    async def loaded() -> list[str]:
        built = [it.__name__ for it in (Own, types.CreateMessageRequest) if it.__pydantic_complete__]
        adapters = {"own_adapter": TypeAdapter(int), "server_request_adapter": types.server_request_adapter}
        return [*sys.modules, *built, *(name for name, it in adapters.items() if it.pydantic_complete)]

    return server
"""
ADMIN = "admin-key"
CONFIG = f'admin_key = "{ADMIN}"\nplugins = ["observer", "template", "personnel", "docs", "sql"]\n'
FOR_LATER = {
    *("fastapi", "alembic", "prometheus_client", "jsonschema", "rich", "jwt", "openpyxl", "yaml", "numpy"),
    *("sqlalchemy.dialects.postgresql", "regleta_sql.adapters.files.database"),
    *("CreateMessageRequest", "server_request_adapter"),
}


def loaded(served):
    return set(served.call("observer_loaded", key=ADMIN)["result"]["structuredContent"]["result"])


def test_a_start_loads_only_what_mcp_and_health_need(install, serve):
    install("observer", OBSERVER)
    served = serve(CONFIG, command=REGLETA)
    assert served.get("/health").json() == {"status": "ok"}
    at_first = loaded(served)
    assert at_first & FOR_LATER == set()
    assert {"Own", "own_adapter"} <= at_first, "Only the SDK's models are built late."

    assert served.get("/ready").json() == {"status": "ready"}
    assert "fastapi" in loaded(served)
