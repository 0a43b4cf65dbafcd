"""With default settings, an account learns nothing of the columns that it was not granted."""

import pytest

FIRM = """
    CREATE DATABASE firm; USE firm;
    CREATE TABLE staff (
        id INT PRIMARY KEY, name TEXT, team INT, salary INT, KEY by_salary (salary), UNIQUE (team, salary),
        KEY by_team (team)
    );
    CREATE TABLE badges (number INT PRIMARY KEY, holder TEXT);
    CREATE TABLE teams (team INT PRIMARY KEY, title TEXT);
    CREATE TABLE copies (place INT PRIMARY KEY AUTO_INCREMENT, id INT);
    CREATE VIEW pay AS SELECT id, salary FROM staff;
    INSERT INTO staff VALUES (1, 'Ana', 1, 900), (2, 'Bo', 1, 100), (3, 'Cy', 2, 900);
    INSERT INTO badges VALUES (1, 'ana'), (2, 'Ana'), (3, 'Bo');
    INSERT INTO teams VALUES (1, 'Sales');
    CREATE USER clerk; CREATE ROLE reader; GRANT reader TO clerk; SET DEFAULT ROLE reader FOR clerk;
    GRANT SELECT (id, name, team), UPDATE (team) ON staff TO reader;
    GRANT SELECT (holder), INSERT, DELETE ON badges TO clerk; GRANT SELECT (id) ON pay TO clerk;
    GRANT SELECT ON teams TO clerk; GRANT SELECT, INSERT ON copies TO clerk;
    GRANT SELECT ON mysql.column_stats TO clerk;
"""
GUESS = "(SELECT 900 AS salary) AS guess"
PROBES = [
    f"SELECT id FROM {GUESS} JOIN staff USING (salary)",
    f"SELECT id FROM {GUESS} NATURAL JOIN firm . `staff` s",
    f"SELECT id FROM (staff) NATURAL JOIN {GUESS}",
    f"SELECT id FROM {{ OJ .staff NATURAL JOIN {GUESS} }}",
    f"SELECT id FROM {GUESS} NATURAL JOIN .staff",
    f"SELECT id FROM {GUESS} NATURAL JOIN `#mysql50#staff`",
    f"SELECT id FROM {GUESS} NATURAL JOIN /*! staff */",
    f"SELECT id FROM {GUESS} NATURAL JOIN pay",
    f"WITH s AS (SELECT id FROM {GUESS} NATURAL JOIN staff) SELECT * FROM s",
    f"SHOW TABLES WHERE (SELECT COUNT(*) FROM {GUESS} NATURAL JOIN staff) = 2",
    f"EXPLAIN SELECT id FROM {GUESS} NATURAL JOIN staff",
    "SELECT id FROM staff",
    "SELECT id FROM staff WHERE team = 1",
    "SELECT id FROM staff s FORCE INDEX (by_salary)",
    "SELECT GROUP_CONCAT(id) FROM teams, staff",
    "SELECT id FROM pay",
    "SELECT holder FROM badges",
    "SELECT max_value FROM mysql.column_stats WHERE db_name = 'firm'",
]


@pytest.fixture
def firm(mariadb):
    mariadb.run(FIRM)
    yield mariadb
    mariadb.run("DROP DATABASE firm; DROP USER clerk; DROP ROLE reader")


async def test_answers_do_not_depend_on_withheld_values(firm, mount):
    answers = []
    async with mount(url=firm.url("firm", "clerk")) as db:
        for change in ("DO 0", "UPDATE staff SET salary = id; UPDATE badges SET number = 9 - number"):
            firm.run(f"USE firm; {change}; ANALYZE TABLE staff PERSISTENT FOR ALL")
            answers.append([(await db.client.call_tool("db_query", {"sql": sql})).content for sql in PROBES])
        for sql in ("SELECT * FROM information_schema.COLUMN_STATISTICS", "SHOW INDEX FROM staff"):
            assert "statistics could show" in await db.error(sql)
    assert [sql for sql, first, second in zip(PROBES, *answers, strict=True) if first != second] == []


async def test_ordinary_queries_work(firm, mount):
    async with mount(url=firm.url("firm", "clerk"), max_rows=1) as db:
        for sql in (
            "SELECT name FROM staff JOIN teams USING (team) WHERE id = 2",
            "SELECT s.name FROM teams NATURAL JOIN staff s WHERE id = 2",
            "SELECT firm.staff.name FROM firm.staff WHERE staff.id = 2",
            "SELECT name AS staff FROM staff AS s ORDER BY id = 2 DESC",
            "SELECT MAX(holder) FROM badges",
        ):
            assert await db.rows(sql) == [["Bo"]], sql
        assert await db.rows("SELECT COUNT(*) FROM badges") == [[3]]
        assert await db.rows("DESCRIBE staff")
        assert "by_team" in str(await db.call("explain", sql="SELECT name FROM staff WHERE team = 2"))
        assert "another name" in await db.error("WITH staff AS (SELECT 7 AS id) SELECT id FROM staff")
        firm.run("GRANT SELECT ON firm.staff TO clerk")
        assert await db.rows(f"SELECT COUNT(*) FROM {GUESS} JOIN staff USE INDEX () USING (salary)") == [[2]]


async def test_joins_are_guarded_under_a_grant_to_another_host(firm, mount):
    firm.run("CREATE USER clerk@localhost, clerk@'127.0.0.1'; GRANT SELECT (id) ON firm.staff TO clerk")
    try:
        async with mount(url=firm.url("firm", "clerk")) as db:
            assert "no column" in await db.error(PROBES[0])
            same = "WITH a AS (SELECT 1 AS n) SELECT * FROM a JOIN a AS b USING (n)"
            assert await db.rows(same) == [[1]]
    finally:
        firm.run("DROP USER clerk@localhost, clerk@'127.0.0.1'")


async def test_writes_give_no_withheld_value_away(firm, mount):
    async with mount(url=firm.url("firm", "clerk"), writable=True) as db:
        await db.call("execute", sql="INSERT INTO copies (id) SELECT id FROM staff")
        assert await db.rows("SELECT id FROM copies ORDER BY place") != [[2], [1], [3]]
        for sql in (f"UPDATE staff NATURAL JOIN {GUESS} SET team = 5", "UPDATE teams, staff SET title = id"):
            assert "only some columns" in await db.refusal("execute", sql=sql)
        duplicate = await db.refusal("execute", sql="UPDATE staff SET team = 1 WHERE id = 3")
        assert "Duplicate" in duplicate
        assert "900" not in duplicate
        assert (await db.call("execute", sql="UPDATE staff SET team = 4 WHERE id = 3"))["rows_affected"] == 1
