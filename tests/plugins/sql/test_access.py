"""A rule on one tool or URI holds for the others that would give the same."""

import pytest

from tests.support.clients import error_of, over_http, text_of
from tests.support.mounting import when_ready

PEOPLE = "CREATE TABLE people (id INT PRIMARY KEY, town TEXT); INSERT INTO people VALUES (1, 'Teruel')"


async def descriptions(client):
    return [
        text_of(await client.call_tool("db_describe_table", {"table": "people"})),
        (await client.read_resource("schema://db/main")).contents[0].text,
        (await client.get_prompt("db_ask", {"question": "people"})).messages[0].content.text,
    ]


async def test_only_those_who_may_query_get_sample_values(serve, database):
    served = serve(f"""
        plugins = []
        admin_key = "key-of-the-admins"
        mounts.db = {{ plugin = "sql", settings = {{ url = "{database(PEOPLE)}" }} }}
        agents.analyst = {{ key = "key-of-the-analyst", allow = ["db"] }}
        agents.denied = {{ key = "key-of-the-denied", allow = ["db"], deny = ["db_query"] }}
        agents.watched = {{ key = "key-of-the-watched", allow = ["db"], approve = ["db_query"] }}
        agents.narrow = {{ key = "key-of-the-narrow", allow = ["db_desc*", "db_ask", "schema:*"] }}
    """)
    when_ready(served, key="key-of-the-admins")
    for agent in ("analyst", "denied", "watched", "narrow", "analyst"):
        async with over_http(served, f"key-of-the-{agent}") as client:
            for text in await descriptions(client):
                assert "town" in text
                assert ("Teruel" in text) == (agent == "analyst"), (agent, text)


async def test_no_other_tool_gives_rows_to_one_who_may_not_query(mount, build):
    url = build(PEOPLE)
    async with mount({"deny": ["db_query"]}, url=url, writable=True) as db:
        plan = await db.client.call_tool("db_explain", {"sql": "SELECT * FROM people WHERE town = 'x'"})
        assert plan.is_error == url.startswith("mysql")
        assert "rows=" not in text_of(plan)
        for sql in ("SELECT town FROM people", "DELETE FROM people RETURNING town"):
            done = await db.call("execute", sql=sql)
            assert (done["rows"], done["truncated"]) == ([], True)
            assert "withheld" in done["note"]
        assert done["rows_affected"] == 1


async def test_a_denied_schema_is_given_by_nothing_else(mount, build):
    url = build(PEOPLE)
    catalogue = {
        "/": ["SELECT sql FROM sqlite_master", "PRAGMA table_info(people)", "PRAGMA table_list"],
        "p": ["SELECT * FROM information_schema.columns", "TABLE pg_tables"],
        "m": ["SELECT * FROM information_schema.columns", "SHOW COLUMNS FROM people", "DESCRIBE people"],
    }
    async with mount({"deny": ["schema://db/*"]}, url=url) as db:
        assert "denied" in await db.refusal("list_tables")
        assert "denied" in await db.refusal("describe_table", table="people")
        assert "denied" in (await error_of(db.ask("Who?"))).message
        for sql in catalogue[url[0]]:
            assert "catalogue is closed" in await db.error(sql), sql
        assert "people" not in await db.error("SELECT * FROM peple")
        assert await db.rows("SELECT town FROM people") == [["Teruel"]]


@pytest.mark.parametrize("tool", ["list_tables", "describe_table"])
async def test_a_denied_schema_tool_closes_the_resource_and_the_prompt(mount, database, tool):
    async with mount({"deny": [f"db_{tool}"]}, url=database(PEOPLE)) as db:
        for request in (db.schema(), db.ask("Who?")):
            assert "denied" in (await error_of(request)).message
        if tool == "describe_table":
            assert "town" not in str(await db.call("list_tables", search="people"))
        else:
            assert "people" not in await db.refusal("describe_table", table="peple")
