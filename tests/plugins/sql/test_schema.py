"""The schema resource."""

import re

import pytest
from mcp import MCPError


async def test_it_gives_the_dialect_types_and_keys(mount, database):
    script = '''
        CREATE TABLE "order" (shop TEXT, n INT NOT NULL, twice INT AS (n * 2), PRIMARY KEY (n, shop));
        CREATE TABLE "a ""line""" (
            id INTEGER PRIMARY KEY AUTOINCREMENT, n, shop, parent REFERENCES "a ""line""",
            FOREIGN KEY (n, shop) REFERENCES "order" (n, shop)
        );
        CREATE VIEW shops AS SELECT shop FROM "order";
    '''
    async with mount(url=database(script)) as db:
        heading, *definitions = (await db.schema()).split("\n\n")
    assert re.fullmatch(r"-- Dialect: SQLite 3[\d.]+ Tables and views: 3\.", heading)
    assert [" ".join(definition.split()) for definition in definitions] == [
        'CREATE TABLE "a ""line""" ( "id" INTEGER, "n", "shop", "parent", PRIMARY KEY ("id"), '
        'FOREIGN KEY ("parent") REFERENCES "a ""line""", '
        'FOREIGN KEY ("n", "shop") REFERENCES "order" ("n", "shop") );',
        'CREATE TABLE "order" ( "shop" TEXT, "n" INT NOT NULL, "twice" INT, PRIMARY KEY ("n", "shop") );',
        'CREATE VIEW "shops" ( "shop" TEXT );',
    ]


async def test_a_virtual_table_appears_without_its_storage(mount, database):
    script = "CREATE VIRTUAL TABLE pages USING fts5(body); CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1)"
    async with mount(url=database(script)) as db:
        schema = await db.schema()
    assert re.findall(r'CREATE TABLE "(\w+)"', schema) == ["boxes", "pages"]
    assert '"rank"' not in schema


async def test_a_stale_view_spoils_only_itself(mount, database):
    async with mount(url=database("CREATE VIEW stale AS SELECT * FROM gone; CREATE TABLE t (x)")) as db:
        schema = await db.schema()
    assert 'VIEW "stale" cannot be read: no such table: main.gone' in schema
    assert 'CREATE TABLE "t"' in schema


async def test_a_huge_schema_is_bounded_and_accounts_for_every_table(mount, database):
    script = ";".join(f"CREATE TABLE {'long_' * 20}{number} (id INTEGER)" for number in range(1000))
    async with mount(url=database(script)) as db:
        schema = await db.schema()
    assert len(schema) < 100_000
    unnamed = int(re.search(r"and (\d+) more", schema)[1])
    assert 0 < schema.count("CREATE TABLE") < schema.count('"long_') == 1000 - unnamed


async def test_it_follows_the_file(mount, database):
    path = database()
    async with mount(url=path) as db:
        assert "later" not in await db.schema()
        database("CREATE TABLE later (x)")
        assert "later" in await db.schema()
        path.unlink()
        with pytest.raises(MCPError, match="The file is gone"):
            await db.schema()
    assert not path.exists()


async def test_chinook_has_all_its_tables_and_keys(mount, data):
    async with mount(url=data / "sql/chinook/Chinook_Sqlite.sqlite") as db:
        schema = await db.schema()
    assert (schema.count("CREATE TABLE"), schema.count("FOREIGN KEY")) == (11, 11)
    assert 'FOREIGN KEY ("ReportsTo") REFERENCES "Employee" ("EmployeeId")' in schema
