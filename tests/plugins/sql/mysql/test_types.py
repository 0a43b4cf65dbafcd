"""Values that the protocol or a parameter's form could change."""

import json

import pytest

MEASURES = """
    CREATE DATABASE measures; USE measures;
    CREATE TABLE t (id INT PRIMARY KEY, b BIT(8), w BIT(16), f FLOAT, price FLOAT(9, 2));
    INSERT INTO t VALUES (1, 49, 12594, 1234567, 19.99), (2, 7, 12, 0.1, NULL);
"""
BITS = [
    "SELECT b, w FROM t",
    "SELECT COALESCE(b), IF(id, w, w) FROM t",
    "SELECT MAX(b), MIN(w) FROM t GROUP BY id",
    "SELECT b, w FROM t WHERE id = 1 UNION ALL SELECT b, w FROM t WHERE id = 2",
    "((SELECT b, w FROM t WHERE id = 1) UNION ALL (SELECT COALESCE(b), w FROM t WHERE id = 2))",
    "WITH c AS (SELECT * FROM t) SELECT b, w FROM c WHERE id = 1 UNION ALL SELECT b, w FROM c WHERE id = 2",
    "SELECT * FROM (SELECT b, w FROM t WHERE id = 1 UNION ALL SELECT b, w FROM t WHERE id = 2) AS u",
    "SELECT COALESCE(b), COALESCE(w) FROM t WHERE id IN (SELECT 1 UNION SELECT 2) ORDER BY id",
    "SELECT COALESCE(b), w, f FROM t",
    "SELECT MAX(b) OVER (PARTITION BY id), MIN(w) OVER (PARTITION BY id) AS m, t.* FROM t ORDER BY id",
    "SELECT COALESCE(b), (SELECT w FROM t AS u WHERE u.id = t.id), RANK() OVER (ORDER BY id) FROM t",
]
ALWAYS_49 = [
    "SELECT MAX(b) OVER (), (SELECT MAX(b) FROM t) FROM t",
    "SELECT MAX(b) OVER (), COALESCE(b), b FROM t WHERE id = 1",
    "SELECT MAX(MAX(b)) OVER (), MAX(b) FROM t",
    "SELECT (SELECT MAX(b) OVER () FROM t LIMIT 1)",
    "SELECT DISTINCT MAX(b) OVER () FROM t",
    "SELECT COALESCE(MAX(b) OVER ()), MAX(b) OVER () + 0 FROM t",
    "SELECT * FROM (SELECT MAX(b) OVER () FROM t) AS d",
    "(SELECT MAX(b) OVER () FROM t LIMIT 2) ORDER BY 1",
    "(SELECT MAX(b) FROM t) UNION (SELECT MAX(b) FROM t) ORDER BY 1",
    "SELECT MAX(b) FROM t INTERSECT SELECT b FROM t",
]


@pytest.fixture(scope="module")
def url(mariadb):
    mariadb.run(MEASURES)
    yield mariadb.url("measures")
    mariadb.run("DROP DATABASE measures")


async def test_bits_floats_and_params_keep_their_values(url, mount):
    async with mount(url=url, writable=True) as db:
        for sql in BITS:
            assert [row[:2] for row in await db.rows(sql)] == [[49, 12594], [7, 12]], sql
        assert "b + 0" in await db.error("SELECT t.*, MAX(b) OVER (), t.* FROM t")
        for sql in ALWAYS_49:
            assert {value for row in await db.rows(sql) for value in row} == {49}, sql

        assert await db.rows("SELECT f, price FROM t") == [[1234567, 19.99], [0.1, None]]
        assert await db.rows("SELECT MAX(f) FROM t") == [[1234567]]
        added = await db.call("execute", sql="INSERT INTO t (id, f) VALUES (3, 16777216) RETURNING f, id")
        assert (added["rows"], added["rows_affected"]) == ([[16777216, 3]], 1)
        assert (await db.call("execute", sql="DELETE FROM t WHERE id = 3 RETURNING f"))["rows"] == [
            [16777216]
        ]

        sql = "SELECT :v, ROUND(2.50 * :v, 2), JSON_ARRAY(:v), 1 - :v"
        for literal in ["0.21", "-0.21", "0.00001", "2.0", "1e300", "1e-300", str(2**64), "true", "null"]:
            bound = await db.rows(sql, {"v": json.loads(literal)})
            assert bound == await db.rows(sql.replace(":v", literal)), literal
        assert await db.rows("SELECT ROUND(2.50 * :r, 2)", {"r": 0.21}) == [["0.53"]]


async def test_a_user_with_ed25519_connects(mariadb, mount):
    mariadb.run("""
        INSTALL SONAME 'auth_ed25519';
        CREATE OR REPLACE USER edda@'127.0.0.1' IDENTIFIED VIA ed25519 USING PASSWORD('señal')
    """)
    async with mount(url=mariadb.url("", "edda:se%C3%B1al")) as db:
        assert await db.rows("SELECT CURRENT_USER()") == [["edda@127.0.0.1"]]
    mariadb.run("DROP USER edda@'127.0.0.1'")
