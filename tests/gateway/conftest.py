import sqlite3
from contextlib import closing

import pytest

from tests.support import probe as probe_server

TILL = """
import json
from pathlib import Path
from mcp.server.mcpserver import MCPServer

def regleta_server():
    server = MCPServer("till", log_level=None)

    @server.tool()
    async def pay(amount: int, note: str = "", password: str = "") -> str:
        with Path("paid").open("a") as ledger:
            print(amount, file=ledger)
        return f"paid {amount}"

    @server.resource("till://vault/{name}")
    async def vault(name: str) -> str:
        return "gold"

    extra = Path("tools.json")
    for name, description in json.loads(extra.read_text() if extra.exists() else "{}").items():
        server.add_tool(lambda: "done", name=name, description=description)
    return server
"""


@pytest.fixture
def paid(install, tmp_path):
    """Installs the plugin `till`. `paid()` gives the amounts that its tool has really paid."""
    install("till", TILL)
    ledger = tmp_path / "paid"
    return lambda: list(map(int, ledger.read_text().split())) if ledger.exists() else []


@pytest.fixture
def store_file(tmp_path):
    return tmp_path / ".regleta" / "regleta.db"


@pytest.fixture
def in_store(store_file):
    """`in_store(sql)` runs a statement on the gateway's store, as another program would."""

    def run(sql, *values):
        with closing(sqlite3.connect(store_file, timeout=30)) as database, database:
            return database.execute(sql, values).fetchall()

    return run


@pytest.fixture
def probe(install):
    """Installs the plugin `probe`, and gives a config that mounts only it."""
    install("probe", probe_server.PLUGIN)
    return 'plugins = ["probe"]\n'
