"""The schema resource and `describe_table`."""

import re

import pytest
from mcp import MCPError

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.names import find_table
from regleta_sql.domain.schema import Table

LIBRARY = """
    CREATE TABLE Books ( -- One row for each edition
        id INTEGER PRIMARY KEY,
        price NUMERIC(5, 2) DEFAULT 0, -- In euros, with tax
        /* As printed
           on the cover */
        title TEXT NOT NULL CHECK (title != '-- none'),
        cover BLOB,
        api_key TEXT
    );
    CREATE UNIQUE INDEX by_title ON Books (title, price);
    CREATE TABLE loans (book REFERENCES BOOKS);
    INSERT INTO Books VALUES (1, 9.5, 'Niebla', x'00', 'k1');
    INSERT INTO Books VALUES (2, 9.5, 'a' || char(10) || hex(zeroblob(99)), 0, 0);
"""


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
        'CREATE TABLE "a ""line""" ( -- rows: about 0 "id" INTEGER AUTOINCREMENT, '
        '"n", "shop", "parent", '
        'PRIMARY KEY ("id"), '
        'FOREIGN KEY ("parent") REFERENCES "a ""line""" ("id"), '
        'FOREIGN KEY ("n", "shop") REFERENCES "order" ("n", "shop") );',
        'CREATE TABLE "order" ( -- rows: about 0 "shop" TEXT, "n" INT NOT NULL, '
        '"twice" INT GENERATED ALWAYS AS (n * 2), PRIMARY KEY ("n", "shop") );',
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


async def test_describe_table_gives_all_that_is_known(mount, database):
    async with mount(url=database(LIBRARY)) as db:
        books = await db.call("describe_table", table='main."books"')
        loans = await db.call("describe_table", table="loans")
        assert "The nearest: Books." in await db.refusal("describe_table", table="book")
    assert (books["name"], books["comment"], books["row_estimate"]) == (
        "Books",
        "One row for each edition",
        2,
    )
    assert books["columns"][1:] == [
        {"name": "price", "type": "NUMERIC(5, 2)", "nullable": True, "default": "0"}
        | {"comment": "In euros, with tax", "samples": [9.5]},
        {"name": "title", "type": "TEXT", "nullable": False, "comment": "As printed on the cover"}
        | {"samples": ["Niebla", f"a\n{'0' * 58}…"]},
        {"name": "cover", "type": "BLOB", "nullable": True},
        {"name": "api_key", "type": "TEXT", "nullable": True},
    ]
    assert books["indexes"] == [{"name": "by_title", "columns": ["title", "price"], "unique": True}]
    assert books["referenced_by"] == [{"table": "loans", "columns": ["book"], "references": ["id"]}]
    assert loans["foreign_keys"] == [{"columns": ["book"], "table": "Books", "references": ["id"]}]


async def test_the_resource_keeps_comments_and_values_on_their_lines(mount, database):
    async with mount(url=database(LIBRARY)) as db:
        lines = (await db.schema()).splitlines()
    assert 'CREATE TABLE "Books" ( -- One row for each edition; rows: about 2' in lines
    assert f'  "title" TEXT NOT NULL, -- As printed on the cover; e.g. "Niebla", "a\\n{"0" * 58}…"' in lines
    assert 'CREATE UNIQUE INDEX "by_title" ON "Books" ("title", "price");' in lines


@pytest.mark.parametrize(
    ("step", "after", "estimate"), [(1, "", 12_000), (10**9, "", None), (10**9, "ANALYZE", 12_000)]
)
async def test_a_large_table_is_estimated_unless_its_ids_would_mislead(
    mount, database, step, after, estimate
):
    script = f"""
        CREATE TABLE events (id INTEGER PRIMARY KEY, kind DEFAULT 'click');
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 12000)
        INSERT INTO events (id) SELECT i * {step} FROM n; {after}
    """
    async with mount(url=database(script)) as db:
        assert (await db.call("describe_table", table="events")).get("row_estimate") == estimate


async def test_an_endless_view_is_described_without_samples_and_a_new_table_at_once(mount, database):
    view = (
        "CREATE VIEW v AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) m FROM n"
    )
    async with mount(url=database(view)) as db:
        assert (await db.call("describe_table", table="v"))["columns"] == [
            {"name": "m", "type": "", "nullable": True}
        ]
        database()
        assert (await db.call("describe_table", table="notes"))["row_estimate"] == 3


def test_a_name_finds_its_table_among_schemas():
    users, old, sales, hr = tables = [
        Table(name, "table", schema=schema)
        for schema, name in [(None, "users"), ("old", "users"), ("sales", "goals"), ("hr", "goals")]
    ]
    names = ["users", "public.Users", '"old"."users"', "SALES.goals", "`hr`.`goals`", "hr.users"]
    assert [find_table(tables, name) for name in names] == [users, users, old, sales, hr, None]
    with pytest.raises(SqlError, match=r"sales\.goals, hr\.goals"):
        find_table(tables, "goals")
