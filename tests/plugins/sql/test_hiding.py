"""The `hide` setting: on SQLite, then what holds for every engine."""

import pytest

from regleta import RegletaError
from regleta_sql.adapters.urls import open_database
from regleta_sql.application.database import Health
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden
from tests.support.clients import error_of

SCRIPT = '''
    CREATE TABLE Salaries (id INTEGER PRIMARY KEY, amount INTEGER);
    CREATE INDEX by_amount ON Salaries (amount);
    INSERT INTO Salaries VALUES (1, 73519), (2, 1);
    CREATE TABLE staff (id INTEGER PRIMARY KEY, pay REFERENCES Salaries);
    INSERT INTO staff VALUES (1, 1);
    CREATE TABLE blank (id INTEGER PRIMARY KEY, amount INTEGER);
    CREATE VIEW payroll AS SELECT sum(amount) AS total FROM Salaries;
    CREATE VIEW paid AS SELECT id FROM Salaries;
    CREATE VIEW private_staff AS SELECT * FROM staff;
    CREATE TABLE "private ""x""" (x);
    CREATE VIRTUAL TABLE private_notes USING fts5(body);
    INSERT INTO private_notes VALUES ('73519');
    ANALYZE
'''
HIDE = ["main.SALARIES", "private*notes", "private_staff", "private *"]

READS = [
    "SELECT * FROM salaries",
    'SELECT amount FROM"SALARIES"',
    "SELECT count(*) FROM main.[Salaries]",
    "SELECT * FROM 'salaries'",
    "SELECT (SELECT max(amount) FROM/**/salaries)",
    "SELECT 1 WHERE (1, 73519) IN salaries",
    "WITH payroll AS (SELECT amount FROM salaries) SELECT * FROM payroll",
    "SELECT guess.amount FROM (SELECT 73519 AS amount) AS guess NATURAL JOIN salaries",
    "SELECT staff.id FROM staff JOIN salaries USING (id)",
    "SELECT guess.body FROM (SELECT '73519' AS body) AS guess NATURAL JOIN private_notes",
    "SELECT count(*) FROM private_staff",
    'SELECT * FROM "private ""x"""',
    "SELECT * FROM private_notes('73519')",
    "SELECT * FROM private_notes_content",
    "SELECT * FROM sqlite_stat1",
]
WRITES = [
    "DELETE FROM salaries",
    "UPDATE salaries SET amount = 0",
    "INSERT INTO salaries VALUES (3, 3)",
    "INSERT INTO blank SELECT * FROM salaries",
    "CREATE TABLE copy AS SELECT * FROM salaries",
    "CREATE VIEW window AS SELECT * FROM salaries",
    "CREATE TRIGGER leak AFTER INSERT ON staff BEGIN INSERT INTO blank SELECT * FROM salaries; END",
    "CREATE VIRTUAL TABLE mirror USING fts5(amount, content=salaries)",
    "CREATE VIRTUAL TABLE terms USING fts5vocab(private_notes, row)",
    "ALTER TABLE salaries RENAME TO shown",
    "DROP INDEX by_amount",
    "DROP TABLE salaries",
]


async def test_a_hidden_table_is_in_no_description(mount, database):
    async with mount(url=database(SCRIPT), hide=HIDE) as db:
        assert await db.found() == ["blank", "paid", "payroll", "staff"]
        texts = [
            await db.schema(),
            await db.ask("What is the pay?"),
            await db.call("describe_table", table="staff"),
            await db.error("SELECT * FROM salarie"),
        ]
        assert "There is no table" in await db.refusal("describe_table", table="Salaries")
        assert await db.rows("SELECT * FROM pragma_table_info('sala' || 'ries')") == []
    assert not any(word in str(texts).lower() for word in ("salaries", "private", "73519"))


async def test_no_statement_reaches_it(mount, database):
    path = database(SCRIPT)
    before = path.read_bytes()
    async with mount(url=path, hide=HIDE, writable=True) as db:
        for tool, statements in {"query": READS, "explain": READS, "execute": READS + WRITES}.items():
            for sql in statements:
                assert "There is no table" in await db.refusal(tool, sql=sql), sql
        await db.error("; SELECT staff.id FROM staff JOIN salaries USING (id)")
        await db.error("PRAGMA foreign_key_check")
    assert path.read_bytes() == before


async def test_the_same_reads_run_when_nothing_is_hidden(mount, database):
    async with mount(url=database(SCRIPT)) as db:
        for sql in READS:
            await db.query(sql)


async def test_the_owners_views_and_mere_mentions_still_work(mount, database):
    async with mount(url=database(SCRIPT), hide=HIDE) as db:
        assert await db.rows("SELECT total FROM payroll") == [[73520]]
        assert await db.rows("SELECT count(*) FROM paid") == [[2]]
        assert await db.rows("SELECT 'salaries' AS salaries FROM staff") == [["salaries"]]


CATALOGUE = [
    "SELECT sql FROM sqlite_master",
    "SELECT count(*) FROM main.[SQLITE_SCHEMA]",
    "SELECT 1 FROM (SELECT 'Salaries' AS name) NATURAL JOIN sqlite_schema",
    "SELECT * FROM pragma_table_list",
    "PRAGMA table_list",
    "SELECT * FROM pragma_foreign_key_list('sta' || 'ff')",
    "PRAGMA integrity_check",
]


async def test_sqlites_catalogue_shows_nothing_of_it(mount, database):
    copies = [
        "CREATE VIEW definitions AS SELECT sql FROM sqlite_master",
        "CREATE TABLE definitions AS SELECT sql FROM sqlite_schema",
        "CREATE VIRTUAL TABLE definitions USING fts5(sql, content=sqlite_master)",
    ]
    async with mount(url=database(SCRIPT), hide=HIDE, writable=True) as db:
        for tool, statements in {"query": CATALOGUE, "execute": CATALOGUE + copies}.items():
            for sql in statements:
                assert "catalogue is closed" in await db.refusal(tool, sql=sql), sql
        for sql in (
            "SELECT 1 FROM (SELECT 'by_amount' AS name) NATURAL JOIN dbstat",
            "SELECT no_such_column FROM salaries",
            "EXPLAIN SELECT staff.id FROM staff JOIN salaries USING (id)",
        ):
            assert "There is no table" in await db.error(sql), sql
        assert await db.rows("SELECT * FROM pragma_index_xinfo('by_amount')") == []
        assert await db.rows("SELECT name FROM pragma_table_info('blank')") == [["id"], ["amount"]]
        assert await db.rows("SELECT 'sqlite_master'") == [["sqlite_master"]]


STAFF = """
    CREATE TABLE staff (id INT PRIMARY KEY, wage INT);
    CREATE TABLE desks (id INT, owner INT, FOREIGN KEY (owner) REFERENCES staff (id))
"""


async def test_a_servers_catalogue_shows_nothing_of_it(mount, postgres):
    parts = """
        CREATE TABLE pay (year INT) PARTITION BY LIST (year);
        CREATE TABLE board PARTITION OF pay FOR VALUES IN (1); CREATE TABLE films (pg_rating INT)
    """
    async with mount(url=postgres.create(f"{STAFF}; {parts}"), hide=["staff", "board"]) as db:
        for sql in (
            "SELECT attname FROM pg_catalog.pg_attribute",
            "SELECT * FROM information_schema.columns",
            "SELECT * FROM pg_stat_user_tables",
            "SELECT n::regclass FROM generate_series(16384, 16400) n",
            "SELECT pg_get_constraintdef(16390)",
            "SELECT pg_relation_size('staff')",
        ):
            assert "catalogue is closed" in await db.error(sql), sql
        for sql in ("SELECT (NULL::staff).*", "SELECT (CAST(NULL AS public.staff)).*", "TABLE pay"):
            assert "There is no table" in await db.error(sql), sql
        assert await db.rows("SELECT pg_typeof(max(pg_rating)) AS staff FROM films") == [["integer"]]


async def test_an_entry_that_matches_nothing_fails_the_mount(mount, build):
    url = build(STAFF)
    with pytest.raises(RegletaError, match=r"hide names 'staf'.* The nearest: (built\.)?staff"):
        async with mount(url=url, hide=["desks", "staf"]):
            pass
    async with mount(url=url, hide=["STAFF", "absent_*"]) as db:
        assert "desks" in await db.found()
        assert "staff" not in await db.error("SHOW CREATE TABLE desks")


async def test_the_check_holds_for_the_sample_too(mount):
    with pytest.raises(RegletaError, match="The nearest: customers"):
        async with mount(hide=["custmers"]):
            pass


async def test_a_server_that_comes_up_later_serves_nothing_until_hide_is_checked(connect, postgres):
    url = postgres.url("late")
    config = (
        f'plugins = []\nmounts.db = {{ plugin = "sql", settings = {{ url = "{url}", hide = ["staf"] }} }}'
    )
    async with connect(config) as client:
        assert (await client.call_tool("db_list_tables", {})).is_error
        postgres.create(STAFF, "late")
        texts = [(await error_of(client.read_resource("schema://db/main"))).message]
        for tool, arguments in {"db_query": {"sql": "TABLE staff"}, "db_list_tables": {}}.items():
            texts.append((await client.call_tool(tool, arguments)).content[0].text)
        assert all("Nothing is served" in text and "staf" not in text for text in texts), texts
        postgres.run(url, "ALTER TABLE staff RENAME TO staf")
        assert not (await client.call_tool("db_query", {"sql": "TABLE desks"})).is_error


async def test_renaming_a_hidden_table_fails_the_next_health_check(database, tmp_path):
    hidden = Hidden(("staff",))
    health = Health(open_database(str(database(STAFF)), tmp_path, hidden, writable=False), hidden)
    await health.check()
    database("ALTER TABLE staff RENAME TO staff_2")
    with pytest.raises(SqlError, match="The nearest: staff_2"):
        await health.check()
    with pytest.raises(SqlError, match="Nothing is served"):
        await health.require()
