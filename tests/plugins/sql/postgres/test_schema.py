import re
from contextlib import asynccontextmanager

from regleta_sql.adapters.postgres.database import PostgresDatabase
from regleta_sql.domain.schema import Column, ForeignKey, Hidden, Index
from tests.support.processes import PROJECT

SHOP = """
    CREATE TYPE tier AS ENUM ('basic', 'gold');
    CREATE TABLE salaries (id int PRIMARY KEY, amount int);
    INSERT INTO salaries VALUES (1, 987654), (2, 987654);
    CREATE TABLE customers (
        id int PRIMARY KEY, name varchar(40) NOT NULL DEFAULT '?', card text UNIQUE, tier tier,
        salaries int REFERENCES salaries
    );
    INSERT INTO customers VALUES (1, 'Ana', 'card-1', 'gold', 1);
    COMMENT ON TABLE customers IS 'Fictional buyers';
    COMMENT ON COLUMN customers.name IS 'As on the invoice';
    CREATE INDEX by_name ON customers (lower(name), id);
    CREATE VIEW payroll AS SELECT count(*) FROM salaries;
    CREATE MATERIALIZED VIEW pending AS SELECT 1 AS n WITH NO DATA;
    CREATE SCHEMA sales;
    CREATE TABLE sales."Orders" (n int, customer int REFERENCES customers) PARTITION BY RANGE (n);
    CREATE TABLE sales.early PARTITION OF sales."Orders" DEFAULT;
    INSERT INTO sales."Orders" SELECT generate_series(1, 50), 1;
    ANALYZE salaries, customers, sales."Orders";
"""


@asynccontextmanager
async def opened(url, *hide):
    database = PostgresDatabase(url, Hidden(hide), writable=False)
    await database.ping()
    try:
        yield database
    finally:
        await database.close()


async def test_the_catalogue_has_what_a_model_needs(postgres):
    async with opened(postgres.create(SHOP), "salaries") as database:
        schema = await database.schema()
    assert re.fullmatch(r"PostgreSQL \d+", schema.dialect.name)
    customers, payroll, pending, orders = schema.tables
    assert (customers.comment, customers.primary_key, customers.row_estimate) == (
        "Fictional buyers",
        ("id",),
        1,
    )
    assert customers.columns[1] == Column(
        "name", "character varying(40)", False, "'?'::character varying", "As on the invoice"
    )
    assert customers.columns[3].values == ("basic", "gold")
    assert customers.indexes == (
        Index("by_name", ("lower(name::text)", "id")),
        Index("customers_card_key", ("card",), unique=True),
    )
    assert customers.foreign_keys == ()
    assert (payroll.kind, pending.kind, bool(pending.problem)) == ("view", "materialized view", True)
    assert (orders.schema, orders.name, orders.row_estimate) == ("sales", "Orders", 50)
    assert orders.comment == "(partitioned by RANGE (n))"
    assert orders.foreign_keys == (ForeignKey(("customer",), "customers", ("id",)),)


async def test_a_wrong_name_is_answered_with_the_nearest(postgres, mount):
    async with mount(url=postgres.create(SHOP)) as db:
        assert "customers" in await db.error("SELECT 'ñ' FROM costumers")
        assert "tier" in await db.error("SELECT c.teir FROM customers c")
        assert "Orders" in await db.error("SELECT * FROM sales.Orders")
        assert "FROM-clause" in await db.error("SELECT x.id FROM customers")
        described = await db.client.call_tool("db_describe_table", {"table": "customers"})
        assert "Ana" in described.content[0].text


async def test_a_hidden_table_looks_absent(postgres, mount):
    async with mount(url=postgres.create(SHOP), hide=["Salaries", "sales.orders"], writable=True) as db:
        assert not re.search("amount|Orders|early", await db.schema())
        for sql in (
            "TABLE salaries",
            "SELECT nothing FROM public.SALARIES",
            r'SELECT * FROM customers, U&"s\0061laries"',
            "WITH s AS (SELECT * FROM salaries) SELECT 1",
            "EXPLAIN SELECT (SELECT max(amount) FROM salaries)",
            "SELECT * FROM sales.early",
        ):
            assert "There is no table" in await db.error(sql), sql
        for sql in ("TABLE pg_stats", "SELECT query_to_xml('TABLE salaries', true, true, '')"):
            assert "Refused" in await db.error(sql)
        for sql in (
            "DELETE FROM salaries",
            "CREATE VIEW v AS TABLE salaries",
            "ALTER TABLE salaries RENAME TO s",
        ):
            result = await db.client.call_tool("db_execute", {"sql": sql})
            assert "There is no table" in result.content[0].text
        assert await db.rows("SELECT salaries FROM customers") == [[1]]
        assert await db.rows("TABLE payroll") == [[2]]


async def test_the_manuals_grants_hide_tables_and_columns_with_no_help_from_the_plugin(postgres, mount):
    manual = (PROJECT / "docs/plugins/sql-servers.md").read_text(encoding="utf-8")
    postgres.run(postgres.create(SHOP, "shop"), re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
    url = postgres.url("shop", "agent:choose-a-password")
    async with mount(url=url) as db:
        assert not re.search("salaries|card", await db.schema())
        assert await db.rows("SELECT id, name FROM customers") == [[1, "Ana"]]
        for sql in ("TABLE salaries", "SELECT card FROM customers", "SELECT c FROM customers c"):
            assert "permission denied" in await db.error(sql)
        assert await db.rows("SELECT attname FROM pg_stats WHERE attname IN ('amount', 'card')") == []
    async with opened(url, "salaries") as database:
        assert await database.excess_privileges(writable=False) == []


async def test_excess_privileges_are_named(postgres):
    grants = """
        CREATE ROLE wide LOGIN CREATEDB PASSWORD 'x' IN ROLE pg_read_server_files;
        GRANT SELECT ON salaries TO wide; GRANT DELETE ON customers TO wide;
    """
    async with opened(postgres.create(SHOP + grants, "loose")) as database:
        assert "superuser" in (await database.excess_privileges(writable=True))[0]
    async with opened(postgres.url("loose", "wide:x"), "salaries") as database:
        reading = " ".join(await database.excess_privileges(writable=False))
        writing = " ".join(await database.excess_privileges(writable=True))
    for finding in ("create databases", "pg_read_server_files", "hidden salaries"):
        assert finding in reading
        assert finding in writing
    assert "write to customers" in reading
    assert "customers" not in writing
