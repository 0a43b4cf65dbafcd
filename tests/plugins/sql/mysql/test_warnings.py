"""A result that the server cut is an error, and its other warnings come with the answer."""

import pytest

WARNED = """
    CREATE DATABASE warned; USE warned;
    CREATE TABLE secrets (word TEXT); INSERT INTO secrets VALUES ('swordfish');
    CREATE VIEW tally AS SELECT word + 1 AS n FROM secrets;
    CREATE TABLE notes (id INT PRIMARY KEY, body LONGTEXT) CHARACTER SET utf8mb4;
    INSERT INTO notes SELECT seq, CONCAT(REPEAT('a', 4000), 4 - seq) FROM seq_1_to_3;
    CREATE TABLE codes (code CHAR(2) PRIMARY KEY);
"""
COUNTING = "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 5000)"
CUT = {
    f"{COUNTING} SELECT COUNT(*) FROM c": "max_recursive_iterations",
    f"{COUNTING} SELECT CAST(MAX(n) AS FLOAT) FROM c": "max_recursive_iterations",
    f"{COUNTING} SELECT n FROM c ORDER BY n DESC": "max_recursive_iterations",
    f"{COUNTING} SELECT n FROM c ORDER BY n DESC LIMIT 900": "max_recursive_iterations",
    f"{COUNTING} SELECT MAX(n), CAST(1 AS FLOAT) FROM c, seq_1_to_9 GROUP BY seq LIMIT 9": "max_recursive",
    "SELECT LENGTH(GROUP_CONCAT(REPEAT('a', 1000))) FROM seq_1_to_2000": "group_concat_max_len",
    "SELECT LENGTH(JSON_ARRAYAGG(REPEAT('a', 1000))) FROM seq_1_to_2000": "group_concat_max_len",
    "SELECT SUM(1 / (seq * 0)), LENGTH(REPEAT('a', MAX(seq) * 1e6)) FROM seq_1_to_99": "max_allowed_packet",
    "SELECT SUM(seq + 1) FROM seq_1_to_99 LIMIT ROWS EXAMINED 10": "ROWS EXAMINED",
    "SELECT CAST(1000 AS DECIMAL(3, 1))": "does not fit",
}


@pytest.fixture(scope="module")
def url(mariadb):
    mariadb.run(WARNED)
    yield mariadb.url("warned")
    mariadb.run("DROP DATABASE warned")


async def test_queries(url, mount):
    async with mount(url=url, max_rows=3, hide=["secrets"]) as db:
        for sql, cause in CUT.items():
            assert cause in await db.error(sql), sql
        assert await db.rows("SELECT id FROM notes ORDER BY body") == [[3], [2], [1]]
        assert "warnings" not in await db.query("SELECT 1")
        behind_a_view = await db.query("SELECT n FROM tally")
        assert behind_a_view["warnings"] == ["Truncated incorrect DOUBLE value … (warning 1292)"]
        for rest in [
            "1 FROM seq_1_to_9",
            "1 FROM seq_1_to_1000000000 LIMIT 1000000000",
            "REPEAT('a', IF(seq = 2, 16777210, 1)) FROM seq_1_to_3",
        ]:
            answer = await db.query(f"SELECT 1 / (seq * 0), {rest}")
            assert (answer["truncated"], answer["warnings"]) == (True, ["Division by 0 (warning 1365)"])


async def test_writes_on_a_lax_server(url, mariadb, mount):
    mariadb.run("SET GLOBAL sql_mode = '', GLOBAL sql_select_limit = 1, GLOBAL max_error_count = 0")
    try:
        async with mount(url=url, writable=True) as db:
            assert "rolled back" in await db.refusal("execute", sql="INSERT INTO codes VALUES ('abc')")
            sql = f"INSERT INTO notes (id) {COUNTING} SELECT n + 10 FROM c"
            assert "max_recursive_iterations" in await db.refusal("execute", sql=sql)
            assert await db.rows("SELECT COUNT(*) FROM codes") == [[0]]
            assert len((await db.call("execute", sql="SELECT id FROM notes"))["rows"]) == 3
            done = await db.call("execute", sql="INSERT IGNORE INTO codes VALUES ('ab'), ('ab')")
            assert (done["rows_affected"], done["warnings"]) == (1, ["Duplicate entry … (warning 1062)"])
    finally:
        mariadb.run("SET GLOBAL sql_mode = DEFAULT, sql_select_limit = DEFAULT, max_error_count = DEFAULT")
