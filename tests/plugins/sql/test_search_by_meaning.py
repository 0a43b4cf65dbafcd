"""Table search with the real embedding model."""

import anyio

from tests.plugins.sql.conftest import Mounted

SCHEMA = """
    CREATE TABLE singer (id, name);
    CREATE TABLE vehicles (id, maker);
    CREATE TABLE salaries (id, amount);
    CREATE TABLE t1 (physician, hospital, diagnosis);
"""
CONFIG = """
plugins = []
[embeddings]
[mounts.db]
plugin = "sql"
settings = { url = "test.db", hide = ["salaries"] }
[agents.anonymous]
allow = ["*"]
"""


async def ready(client):
    db = Mounted(client)
    with anyio.fail_after(120):
        while "note" in await db.call("list_tables", search="anything"):
            await anyio.sleep(0.1)
    return db


async def test_tables_are_found_by_meaning_and_hidden_ones_are_not(connect, database):
    database(SCHEMA)
    async with connect(CONFIG) as client:
        db = await ready(client)
        assert (await db.found("famous vocalists"))[0] == "singer"
        assert (await db.found("doctors and patients"))[0] == "t1"
        assert "salaries" not in await db.found("wages and salaries")
        assert await db.found("flurble wibble snork") == []


async def test_columns_that_a_caller_may_not_learn_do_not_find_their_table(connect, database):
    database(SCHEMA)
    async with connect(f'{CONFIG}deny = ["db_describe_table"]') as client:
        db = await ready(client)
        assert (await db.found("famous vocalists"))[0] == "singer"
        assert "t1" not in await db.found("doctors and patients")


async def test_ask_says_when_it_went_by_words_alone(connect, database, tmp_path):
    database(SCHEMA)
    no_model = CONFIG.replace("[embeddings]", f"[embeddings]\nmodel = '{tmp_path}'")
    async with connect(no_model) as client:
        prompt = await client.get_prompt("db_ask", {"question": "Which singer?"})
    assert "-- Searched by words alone" in prompt.messages[0].content.text
