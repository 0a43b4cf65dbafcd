"""`list_tables` and the prompt `ask`, on schemas too large to show whole."""

import re

import pytest
from mcp import MCPError

from regleta_sql.domain.search import words

SHOP = """
    CREATE TABLE Categories (id INTEGER PRIMARY KEY);
    CREATE TABLE categories_archive (id);
    CREATE TABLE CustomerAddresses (id, postcode);
    CREATE TABLE countrylanguage (id);
    CREATE TABLE t17 ( -- Refunds that were approved
        id);
    CREATE TABLE "客户订单" (id);
    CREATE TABLE pupils (id INTEGER PRIMARY KEY);
    CREATE TABLE x1 (id INTEGER PRIMARY KEY, a REFERENCES pupils);
    CREATE TABLE x2 (id INTEGER PRIMARY KEY, a REFERENCES x1, b REFERENCES x3);
    CREATE TABLE x3 (id INTEGER PRIMARY KEY);
    CREATE TABLE teachers (a REFERENCES x2);
"""


def among(count):
    return SHOP + ";".join(f"CREATE TABLE log_{number} (id, name)" for number in range(count))


@pytest.mark.parametrize(
    "spellings",
    [
        ("OrderItems", "order_item", "ORDER-ITEMS"),
        ("HTTPStatuses", "http status"),
        ("categories", "Category"),
        ("movies", "movie"),
        ("addresses", "address"),
        ("houses", "house"),
        ("people", "person"),
        ("Países2", "paise 2"),
    ],
)
def test_spellings_of_a_name_give_the_same_words(spellings):
    assert len({tuple(words(spelling)) for spelling in spellings}) == 1


async def test_search_finds_a_table_among_thousands(mount, database):
    best = {
        "category": "Categories",
        "categories_archive": "categories_archive",
        "the address of a customer": "CustomerAddresses",
        "postcodes": "CustomerAddresses",
        "languages": "countrylanguage",
        "refund": "t17",
        "订单": "客户订单",
        "log_1234": "log_1234",
    }
    async with mount(url=database(among(2000))) as db:
        assert {search: (await db.found(search))[0] for search in best} == best
        assert await db.found("zebra") == await db.found("%") == []
        for search, shown, total in ((" ", 200, 2011), ("log", 25, 2000)):
            listed = await db.call("list_tables", search=search)
            assert (len(listed["tables"]), listed["total"], listed["truncated"]) == (shown, total, True)


async def test_ask_gives_the_tables_that_a_question_names_and_those_that_join_them(mount, database):
    async with mount(url=database(among(50))) as db:
        prompt = await db.ask("Which teacher has the most pupils?")
        with pytest.raises(MCPError, match="Give a question"):
            await db.ask(" ")
    assert set(re.findall(r'CREATE TABLE "(\w+)"', prompt)) == {"teachers", "pupils", "x1", "x2"}
    assert prompt.endswith("Question: Which teacher has the most pupils?")


async def test_ask_gives_a_small_schema_whole(mount):
    async with mount() as db:
        assert "Tables and views: 5 of 5." in await db.ask("¿Quién compró más?")
