import json
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import pytest
from mcp import Client

from tests.support.mariadb import throwaway_mariadb
from tests.support.postgres import throwaway_postgres

NOTES = """
    CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
    INSERT INTO notes VALUES (1, 'one'), (2, 'two'), (3, 'three');
"""


@dataclass
class Mounted:
    """The mount `db`, as an agent sees it."""

    client: Client

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(f"db_{tool}", arguments)
        assert not result.is_error, (arguments, result.content)
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(f"db_{tool}", arguments)
        assert result.is_error, f"{arguments} gave {result.content}"
        return result.content[0].text

    async def query(self, sql, params=None):
        return await self.call("query", sql=sql, params=params)

    async def rows(self, sql, params=None):
        return (await self.query(sql, params))["rows"]

    async def error(self, sql, params=None):
        return await self.refusal("query", sql=sql, params=params)

    async def schema(self):
        return (await self.client.read_resource("schema://db/main")).contents[0].text

    async def ask(self, question):
        return (await self.client.get_prompt("db_ask", {"question": question})).messages[0].content.text

    async def found(self, search=None):
        return [table["name"] for table in (await self.call("list_tables", search=search))["tables"]]


@pytest.fixture(scope="session")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with throwaway_mariadb() as server:
        yield server


@pytest.fixture
def mount(serve_plugin):
    """`async with mount(**settings) as db`: the sql plugin behind the gateway.

    `policy` holds the agent's `allow`, `deny` and `approve`.
    """

    @asynccontextmanager
    async def mounted(policy=None, **settings):
        as_in_toml = json.loads(json.dumps(settings, default=str))
        async with serve_plugin("sql", as_in_toml, name="db", **(policy or {})) as client:
            yield Mounted(client)

    return mounted


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def build(request, database):
    """`build(script)` gives the URL of a new database, on each engine in turn."""
    if request.param == "sqlite":
        return lambda script: str(database(script))
    server = request.getfixturevalue(request.param)
    if request.param == "postgres":
        return server.create

    def in_mariadb(script):
        server.run(f"CREATE DATABASE built; USE built; {script}")
        request.addfinalizer(lambda: server.run("DROP DATABASE built"))
        return server.url("built")

    return in_mariadb


@pytest.fixture
def database(tmp_path):
    """`database(script, name)` builds a SQLite file and gives its path."""

    def build(script=NOTES, name="test.db"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN; {script}; COMMIT")
        return path

    return build
