"""Statements that an engine would run to an effect that nobody meant."""

LOGS = """
    CREATE TABLE logs (id INT PRIMARY KEY, status TEXT, salary INT);
    INSERT INTO logs VALUES (1, 'keep', 10), (2, 'old', 20)
"""
FAMILY = """
    CREATE TABLE customers (id INT PRIMARY KEY, name TEXT);
    CREATE TABLE orders (customer INT, FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE {});
    INSERT INTO customers VALUES (1, 'Ana'), (2, 'Bo'); INSERT INTO orders VALUES (1)
"""


async def test_a_misspelt_name_in_double_quotes_is_an_error(mount, build):
    url = build(LOGS)
    async with mount(url=url, writable=True) as db:
        for tool, sql, nearest in (
            ("execute", """DELETE FROM logs WHERE "staus" <> 'keep'""", "logs.status"),
            ("execute", """UPDATE logs SET salary = 0 WHERE lower("staus") != 'keep'""", "logs.status"),
            ("query", 'SELECT sum("salery") FROM logs', "logs.salary"),
            ("explain", 'SELECT id FROM logs ORDER BY "salery"', "logs.salary"),
        ):
            refusal = await db.refusal(tool, sql=sql)
            assert f"The nearest: {nearest}" in refusal
            assert "text takes single quotes" in refusal or url.startswith("postgres")
        assert await db.rows("SELECT count(*), min(salary) FROM logs") == [[2, 10]]


async def test_mariadb_still_takes_text_in_double_quotes(mount, mariadb):
    async with mount(url=mariadb.url("")) as db:
        sql = """SELECT "a", CONCAT("b", x) FROM (SELECT "c" AS x) t WHERE x = "c" AND x IN ("c", "d")"""
        assert await db.rows(sql) == [["a", "bc"]]


async def test_sqlite_stores_no_definition_with_such_a_name(mount, database):
    definitions = [
        'CREATE INDEX by_status ON logs ("{}")',
        'CREATE VIEW statuses AS SELECT "{}" FROM logs',
        """ALTER TABLE logs ADD COLUMN note CHECK ("{}" <> '')""",
        """CREATE TABLE more (status CHECK ("{}" <> ''))""",
        *(
            f"""CREATE TRIGGER "On {event}" AFTER {event} ON more
            BEGIN DELETE FROM logs WHERE "{{}}" <> 'keep'; END"""
            for event in ("INSERT", "UPDATE OF status", "DELETE")
        ),
    ]
    async with mount(url=database(LOGS), writable=True) as db:
        for sql in definitions:
            assert "no column 'staus'" in await db.refusal("execute", sql=sql.format("staus")), sql
            await db.call("execute", sql=sql.format("status"))
        assert await db.rows("SELECT count(*) FROM sqlite_master WHERE sql LIKE '%`%'") == [[0]]


async def test_sqlites_old_views_and_triggers_keep_their_quoted_text(mount, database):
    old = """
        CREATE VIEW kept AS SELECT id AS "a`""b" FROM logs WHERE status = "keep";
        CREATE TRIGGER mark AFTER INSERT ON logs BEGIN UPDATE logs SET status = "keep" WHERE id = new.id; END
    """
    async with mount(url=database(f"{LOGS}; {old}"), writable=True) as db:
        await db.call("execute", sql='INSERT INTO "logs" ("id") VALUES (3)')
        answer = await db.query('''SELECT sum("a`""b"), '"x"' AS [ "y" ] /* "z" */ FROM "kept" -- "w"''')
    assert answer == {"columns": ['sum("a`""b")', ' "y" '], "rows": [[4, '"x"']], "truncated": False}


async def test_dropping_a_table_leaves_its_childrens_rows(mount, build):
    async with mount(url=build(FAMILY.format("CASCADE")), writable=True) as db:
        await db.refusal("execute", sql="DROP TABLE customers")
        assert await db.rows("SELECT customer FROM orders") == [[1]]


async def test_sqlite_drops_a_parent_once_no_row_refers_to_it(mount, database):
    async with mount(url=database(FAMILY.format("SET NULL")), writable=True) as db:
        assert "rows of orders" in await db.refusal("execute", sql="drop table if exists main.CUSTOMERS")
        await db.call("execute", sql="DELETE FROM customers WHERE id = 1")
        await db.call("execute", sql="DROP TABLE customers")
        assert await db.rows("SELECT customer FROM orders") == [[None]]


async def test_replacing_a_row_leaves_its_children(mount, build):
    url = build(FAMILY.format("CASCADE"))
    async with mount(url=url, writable=True, hide=["ord*"]) as db:
        refusal = await db.refusal("execute", sql="REPLACE INTO customers VALUES (1, 'Eva')")
        if not url.startswith("postgres"):  # It has no REPLACE.
            assert "rows of another table" in refusal
            await db.call("execute", sql="REPLACE INTO customers VALUES (2, 'Eva')")
        assert await db.rows("SELECT name FROM customers WHERE id = 1") == [["Ana"]]


async def test_sqlite_sees_a_replace_in_the_tables_definition(mount, database):
    family = FAMILY.format("CASCADE").replace("PRIMARY KEY", "PRIMARY KEY ON CONFLICT REPLACE")
    async with mount(url=database(family), writable=True) as db:
        for sql in ("INSERT INTO customers VALUES (1, 'Eva')", "UPDATE customers SET id = 1 WHERE id = 2"):
            assert "rows of orders" in await db.refusal("execute", sql=sql)
        await db.call("execute", sql="INSERT INTO customers VALUES (2, 'Eva')")
        assert await db.rows("SELECT customer FROM orders") == [[1]]
        await db.call("execute", sql="DELETE FROM customers WHERE id = 1")
        assert await db.rows("SELECT customer FROM orders") == []


async def test_sqlite_keeps_the_children_in_a_replaced_rows_own_table(mount, database):
    tree = """
        CREATE TABLE teams (id INT PRIMARY KEY, parent INT REFERENCES teams ON DELETE CASCADE);
        INSERT INTO teams VALUES (1, NULL), (2, 1), (3, 1)
    """
    async with mount(url=database(tree), writable=True) as db:
        assert "rows of teams" in await db.refusal("execute", sql="REPLACE INTO teams VALUES (1, NULL)")
        await db.call("execute", sql="REPLACE INTO teams VALUES (3, NULL)")
        assert await db.rows("SELECT * FROM teams ORDER BY id") == [[1, None], [2, 1], [3, None]]
