"""The `hide` setting, on SQLite."""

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
