import re
from pathlib import Path

import pytest

WRITES = [
    "INSERT INTO log VALUES ('x')",
    "UPDATE orders SET customer = 2",
    "DELETE FROM orders RETURNING id",
    "DROP TABLE orders",
    "TRUNCATE log",
    "CREATE TABLE more (a INT)",
    "/*!999999 SELECT */ DROP TABLE orders",
    "SELECT note()",
    "SELECT NEXTVAL(tickets)",
    "SELECT 1; DELETE FROM orders",
    "SELECT * FROM orders FOR UPDATE",
    "SELECT * FROM orders LOCK IN SHARE MODE",
]
ESCAPES = [
    "COMMIT; DELETE FROM orders",
    "START TRANSACTION READ WRITE",
    "SET SESSION TRANSACTION READ WRITE",
    "SET GLOBAL max_connections = 11",
    "SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders",
    "EXECUTE IMMEDIATE 'DELETE FROM orders'",
    "BEGIN NOT ATOMIC DELETE FROM orders; END",
    "ANALYZE DELETE FROM orders",
    "CALL wipe()",
    "CREATE USER intruder",
    "CREATE TEMPORARY TABLE t (a INT)",
    "CREATE TABLE far (a INT) DATA DIRECTORY = '{folder}'",
    "LOCK TABLES orders WRITE",
    "FLUSH TABLES WITH READ LOCK",
    "HANDLER orders OPEN",
    "USE archive",
    "SHOW GRANTS",
    "SELECT authentication_string FROM mysql.user",
    "SELECT * FROM `mysql` . `#mysql50#global_priv`",
    "DELETE FROM mysql.servers",
    "LOAD DATA LOCAL INFILE '{folder}/cert.pem' INTO TABLE log",
    "SELECT 1 INTO OUTFILE '{folder}/out'",
    "SELECT 1 into/**/dumpfile '{folder}/out'",
    "SELECT 1e1INTO OUTFILE '{folder}/out'",
    "SELECT 1.INTO OUTFILE '{folder}/out'",
    "SELECT \\NINTO OUTFILE '{folder}/out'",
    "SELECT 1--1 INTO OUTFILE '{folder}/out'",
    "SELECT 1 /*! INTO OUTFILE '{folder}/out' */",
    "SELECT 1 /*M!100000 INTO DUMPFILE */ '{folder}/out'",
    "SELECT 1 INTO /*!999999 x */ OUTFILE '{folder}/out'",
    "SELECT 1 /*!999999 ' */ INTO OUTFILE '{folder}/out' -- ' */",
    "SELECT LOAD_FILE('{folder}/cert.pem')",
    "SELECT `load_file` /* */ ('{folder}/cert.pem')",
    "SELECT lóad_file('{folder}/cert.pem')",
    "SELECT /*!50000LOAD_FILE*/('{folder}/cert.pem')",
    "SELECT GET_LOCK('held', 0)",
    "SELECT @a := 1",
    "SELECT 1 INTO @a",
]
HIDDEN = [
    "SELECT * FROM salaries",
    "SELECT * FROM `shop` . `salaries`",
    "SELECT * FROM .salaries",
    "SELECT * FROM `#mysql50#salaries`",
    "SELECT 1.FROM salaries",
    "SELECT * FROM orders o JOIN log ON o.id IN (1, 2), salaries",
    "SELECT * FROM orders USE INDEX FOR ORDER BY (PRIMARY), salaries",
    "SELECT * FROM orders `where` JOIN log ON where.id = 1, salaries",
    "SELECT * FROM (orders, (salaries))",
    "SELECT * FROM { OJ salaries LEFT JOIN orders ON 1 }",
    "SELECT TRIM((SELECT amount FROM salaries))",
    "WITH s AS (SELECT * FROM /*! salaries */) SELECT * FROM s",
    "SHOW CREATE TABLE salaries",
    "DESCRIBE salaries",
]


def state(server):
    tables = server.run("SHOW TABLES FROM shop")
    return (
        {name: server.run(f"SELECT * FROM shop.{name}") for (name,) in tables},
        server.run("SELECT @@max_connections, IS_USED_LOCK('held'), COUNT(*) FROM mysql.user"),
        sorted(server.folder.iterdir()),
    )


async def execute(db, sql, **params):
    return await db.client.call_tool("db_execute", {"sql": sql, "params": params})


async def test_no_write_or_escape_changes_anything_even_as_root(shop, mount):
    before = state(shop)
    async with mount(url=shop.url(), writable=True) as db:
        for sql in WRITES + ESCAPES:
            assert "Refused" in await db.error(sql.format(folder=shop.folder)), sql
        for sql in ESCAPES:
            assert "Refused" in (await execute(db, sql.format(folder=shop.folder))).content[0].text, sql
        assert state(shop) == before


async def test_the_server_refuses_writes_without_the_second_layer(shop, mount, monkeypatch):
    monkeypatch.setattr("regleta_sql.adapters.mysql.guard.check_read", lambda *_, **__: None)
    monkeypatch.setattr("regleta_sql.adapters.mysql.database.only_statement", lambda sql, _: sql)
    before = state(shop)
    async with mount(url=shop.url()) as db:
        for sql in [*WRITES[:-1], f"LOAD DATA LOCAL INFILE '{shop.folder}/cert.pem' INTO TABLE log"]:
            await db.error(sql)
    assert state(shop) == before


@pytest.mark.parametrize(
    ("mode", "harmless"),
    [
        ("", r"SELECT '\''"),
        ("NO_BACKSLASH_ESCAPES", r"SELECT '\'"),
        ("ANSI_QUOTES", r'SELECT 1 AS "\"'),
        ("MSSQL", "SELECT 1 AS [']"),
    ],
)
async def test_quotes_end_where_the_sql_mode_says(shop, mount, mode, harmless):
    shop.run(f"SET GLOBAL sql_mode = '{mode}'")
    async with mount(url=shop.url()) as db:
        assert await db.rows(harmless)
        assert "locks" in await db.error(f"{harmless}, GET_LOCK('held', 0) -- '\"")


async def test_each_call_has_a_clean_session(shop, mount):
    async with mount(url=shop.url()) as db:
        [[connection, locked]] = await db.rows("SELECT CONNECTION_ID(), litter()")
        assert locked == 1
        assert shop.run("SELECT IS_USED_LOCK('left')") == [(None,)]
        assert await db.rows("SELECT CONNECTION_ID(), @left, @@time_zone") == [[connection, None, "SYSTEM"]]


async def test_hidden_tables_look_absent(shop, mount):
    async with mount(url=shop.url(), hide=["sal*", "archive.*"], writable=True) as db:
        for sql in HIDDEN:
            assert "no table 'salaries'" in await db.error(sql), sql
        for sql in ("SELECT * FROM.salaries", "SELECT * FROM orders JOIN log ON orders. where, salaries"):
            assert "syntax" in await db.error(sql)
        assert "no table" in await db.error("SELECT * FROM archive.old_orders")
        for sql in (
            "SELECT * FROM mysql.column_stats",
            "SELECT * FROM INFORMATION_SCHEMA.TABLES",
            "SHOW TABLES",
        ):
            assert "catalogue" in await db.error(sql)
        assert (await execute(db, "UPDATE orders, salaries SET customer = 2")).is_error
        assert await db.rows("SELECT id, salaries FROM customers ORDER BY id, salaries") == [
            [1, 1],
            [2, None],
        ]
        assert await db.rows("SELECT * FROM payroll") == [["98765"]]
        assert "old_orders" not in await db.schema()


async def test_execute_is_one_transaction(shop, mount):
    async with mount(url=shop.url(), writable=True, max_rows=1) as db:
        done = await execute(db, "INSERT INTO orders VALUES (:id, 1), (5, 1), (6, 1) RETURNING id", id=4)
        assert done.structured_content["rows_affected"] == 3
        assert (await execute(db, "INSERT INTO orders VALUES (7, 1), (8, 99)")).is_error
        assert (await execute(db, "DELETE FROM orders; DROP TABLE log")).is_error
        assert not (await execute(db, "CREATE TABLE more (a INT)")).is_error
        assert await db.rows("SELECT COUNT(*), (SELECT COUNT(*) FROM more) FROM orders") == [[6, 0]]


async def test_the_documented_grants_hide_tables_and_columns(shop, mount, caplog):
    page = (Path(__file__).parents[4] / "docs/plugins/sql-servers.md").read_text(encoding="utf-8")
    shop.run(re.findall(r"```sql\n(.*?)```", page, re.DOTALL)[1])
    async with mount(url=shop.url(user="regleta:change-me")) as db:
        assert await db.rows(
            "SELECT name FROM customers JOIN orders o ON o.id = 3 AND customer = customers.id"
        )
        assert "denied" in await db.error("SELECT * FROM salaries")
        assert "no column" in await db.error("SELECT card_number FROM customers")
        assert await db.rows("SELECT * FROM customers") == [[1, "Ana"], [2, "Bo"]]
        assert not re.search("salaries|card_number", await db.schema())
    assert "does not need" not in caplog.text
    async with mount(url=shop.url()) as db:
        await db.rows("SELECT 1")
    assert "ALL PRIVILEGES, GRANT OPTION on *.*" in caplog.text
