import sqlite3
from contextlib import closing

import pytest

VALUES = [
    ("BIGINT", "9007199254740993", "9007199254740993"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
    ("INT(5) ZEROFILL", "42", 42),
    ("BOOLEAN", "TRUE", 1),
    ("DECIMAL(40, 20)", "12345678901234567890.1", "12345678901234567890.10000000000000000000"),
    ("DOUBLE", "0.1", 0.1),
    ("DATE", "'2024-02-29'", "2024-02-29"),
    ("DATE", "'0000-00-00'", "0000-00-00"),
    ("DATETIME", "'2024-00-00 00:00:00'", "2024-00-00T00:00:00"),
    ("DATETIME(6)", "'2024-02-29 01:02:03.000004'", "2024-02-29T01:02:03.000004"),
    ("TIME(1)", "'-838:59:58.5'", "-838:59:58.5"),
    ("YEAR", "2024", 2024),
    ("JSON", """'{"n": 9007199254740993}'""", '{"n": 9007199254740993}'),
    ("BIT(10)", "b'1000000001'", 513),
    ("SET('a', 'b', 'c')", "'c,a'", "a,c"),
    ("ENUM('x', 'y')", "'y'", "y"),
    ("BLOB", "x'00ff'", "AP8="),
    ("TEXT CHARACTER SET latin1", "x'f1'", "ñ"),
    ("TEXT COLLATE utf8mb4_bin", "'😀'", "😀"),
    ("TEXT", "x'eda080'", r"\xed\xa0\x80"),
    ("UUID", "'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"),
    ("INT", "NULL", None),
    ("TINYINT", "-128", -128),
    ("MEDIUMINT", "-8388608", -8388608),
    ("INT UNSIGNED", "4294967295", 4294967295),
    ("DOUBLE(10, 2)", "0.1", 0.1),
    ("TIME", "'00:00:00'", "00:00:00"),
    ("TIMESTAMP(3)", "'2024-02-29 00:00:00'", "2024-02-29T00:00:00.000"),
    ("YEAR", "0", 0),
    ("BIT(64)", "18446744073709551615", "18446744073709551615"),
    ("BINARY(3)", "'a'", "YQAA"),
    ("INET6", "'::1'", "::1"),
    ("POINT", "POINT(0, 0)", "AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="),
]
ORDINARY = {
    "SELECT 'a;b', '%s %x%', ':name';  -- done": ["a;b", "%s %x%", ":name"],
    "/* it's */ (SELECT 1) # INTO OUTFILE ';": [1],
    "WITH c AS (SELECT 2 AS `into`) SELECT c.into, `into` FROM c": [2, 2],
    "SELECT 'INTO OUTFILE', 'load_file(1)', 1 AS get_lock, 1--1": ["INTO OUTFILE", "load_file(1)", 1, 2],
    r"""SELECT 'it\'s', "a""b", REPLACE('a', 'a', 'b'), INSERT('ab', 1, 1, 'x')""": [
        "it's",
        'a"b',
        "b",
        "xb",
    ],
    "SELECT /*!40001 SQL_NO_CACHE */ 1.5e1, .5, 1 AS 1st": [15.0, "0.5", 1],
    "SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY id) OVER () FROM orders": [2.0],
    "SELECT SUBSTRING('abc' FROM 2 FOR 1), @@div_precision_increment": ["b", 4],
    "SHOW TABLES LIKE 'ord%'": ["orders"],
    "VALUES (1, 2)": [1, 2],
}


async def test_values_arrive_exactly(shop, mount):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(VALUES))
    literals = ", ".join(literal for _, literal, _ in VALUES)
    shop.run(f"USE shop; CREATE TABLE kinds ({columns}); INSERT INTO kinds VALUES ({literals})")
    async with mount(url=shop.url()) as db:
        assert await db.rows("SELECT * FROM kinds") == [[value for _, _, value in VALUES]]
        # A FLOAT brings the whole row through the binary protocol.
        with_float = await db.rows("SELECT *, CAST(1234567 AS FLOAT) FROM kinds")
        assert with_float == [[*(value for _, _, value in VALUES), 1234567]]
        bits = "SELECT MAX(c13), COALESCE(c13, c13), (SELECT c13 FROM kinds), c13 + 0 FROM kinds"
        assert await db.rows(bits) == [[513] * 4]
        assert await db.rows("SELECT c13 FROM kinds UNION SELECT c13 FROM kinds") == [[513]]
        assert await db.rows("SELECT MAX(c13) OVER () FROM kinds") == [[513]]
        answer = await db.query("SELECT 1 AS id, 2 AS id")
        assert (answer["columns"], answer["rows"]) == (["id", "id"], [[1, 2]])


async def test_ordinary_sql_runs_as_written(shop, mount):
    async with mount(url=shop.url()) as db:
        assert {sql: (await db.rows(sql))[0] for sql in ORDINARY} == ORDINARY


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES", "ANSI"])
async def test_params_stay_values_under_any_sql_mode(shop, mount, mode):
    shop.run(f"SET GLOBAL sql_mode = '{mode}'")
    async with mount(url=shop.url()) as db:
        for value in ["\\", "\\' OR 1 -- ", "'\"`;%s :v */\0\n😀", -1, 1e300, None]:
            assert await db.rows("SELECT :v, ':v%' /* :w */", {"v": value}) == [[value, ":v%"]]
        assert ":w" in await db.error("SELECT :w", {"v": 1})


async def test_an_oversized_statement_is_refused(mariadb, mount):
    async with mount(url=mariadb.url("")) as db:
        assert "characters" in await db.error("SELECT 1" + ",1" * 500_000)


async def test_a_wrong_name_is_answered_with_the_nearest(shop, mount):
    async with mount(url=shop.url()) as db:
        assert "customers" in await db.error("SELECT * FROM custmers")
        assert "card_number" in await db.error("SELECT c.card_numbr FROM customers c")


async def test_explain_runs_nothing(shop, mount):
    async with mount(url=shop.url(), timeout=5) as db:
        plan = await db.client.call_tool("db_explain", {"sql": "SELECT SLEEP(60) FROM orders"})
        assert not plan.is_error
        assert "orders" in plan.content[0].text
        assert (await db.client.call_tool("db_explain", {"sql": "ANALYZE SELECT 1"})).is_error


async def test_the_catalogue_describes_tables(shop, mount):
    shop.run("USE shop; CREATE TABLE gone (a INT); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone")
    async with mount(url=shop.url()) as db:
        schema = await db.schema()
        described = await db.client.call_tool("db_describe_table", {"table": "customers"})
    for fact in ("MariaDB", "payroll", "broken", "archive", "old_orders"):
        assert fact in schema
    for fact in ("Fictional buyers", "As on the invoice", "by_name", "varchar(40)", "Ana"):
        assert fact in described.content[0].text


async def test_chinook_gives_the_answers_that_it_gives_on_sqlite(mariadb, mount, data):
    folder = data / "sql/chinook"
    mariadb.run((folder / "Chinook_MySql.sql").read_text(encoding="utf-8-sig"))
    queries = [
        "SELECT ar.Name, COUNT(*) AS n FROM Artist ar JOIN Album al USING (ArtistId) "
        "JOIN Track USING (AlbumId) GROUP BY ar.ArtistId, ar.Name ORDER BY n DESC LIMIT 3",
        "SELECT FirstName, LastName, Company FROM Customer ORDER BY CustomerId",
    ]
    with closing(
        sqlite3.connect(f"{(folder / 'Chinook_Sqlite.sqlite').as_uri()}?immutable=1", uri=True)
    ) as lite:
        expected = [[list(row) for row in lite.execute(sql)] for sql in queries]
    async with mount(url=mariadb.url("Chinook")) as db:
        assert [await db.rows(sql) for sql in queries] == expected
        totals = await db.rows("SELECT SUM(Total), MIN(InvoiceDate) FROM Invoice")
        assert totals == [["2328.60", "2021-01-01T00:00:00"]]
        assert (await db.query("SELECT * FROM Track"))["truncated"]
        assert "PlaylistTrack" in await db.schema()
    mariadb.run("DROP DATABASE Chinook")
