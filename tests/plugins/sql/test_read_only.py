"""Nothing but a read gets through, and every read does."""

import pytest

SCRIPT = """
    CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT);
    CREATE INDEX by_body ON notes (body);
    INSERT INTO notes VALUES (1, 'one');
    CREATE VIRTUAL TABLE pages USING fts5(body);
    INSERT INTO pages VALUES ('a power strip');
    CREATE VIRTUAL TABLE old_pages USING fts4(body);
    INSERT INTO old_pages VALUES ('a desk lamp');
    INSERT INTO old_pages VALUES ('a bulb');
    CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
    INSERT INTO boxes VALUES (7, 0, 10);
"""

NOT_READS = [
    "INSERT INTO notes VALUES (2, 'two')",
    "INSERT INTO notes SELECT id + 1, body FROM notes RETURNING id",
    "REPLACE INTO notes VALUES (1, 'other')",
    "UPDATE notes SET body = (SELECT 'other') RETURNING id",
    "/* SELECT */ DELETE FROM notes",
    "WITH gone AS (SELECT 1) DELETE FROM notes WHERE id IN gone",
    "INSERT INTO pages(pages) VALUES ('delete-all')",
    "DELETE FROM boxes",
    "DROP TABLE notes",
    "ALTER TABLE notes ADD COLUMN more",
    "CREATE TABLE copy AS SELECT * FROM notes",
    "CREATE TEMP TABLE scratch (x)",
    "CREATE TEMP VIEW notes AS SELECT 1",
    "CREATE VIRTUAL TABLE temp.more USING fts5(x)",
    "ATTACH 'other.db' AS other",
    "VACUUM",
    "VACUUM INTO 'copy.db'",
    "VACUUM INTO (SELECT 'copy.db')",
    "REINDEX",
    "ANALYZE",
    "BEGIN EXCLUSIVE",
    "SAVEPOINT held",
    "COMMIT; DELETE FROM notes",
    "PRAGMA query_only = OFF",
    "PRAGMA User_Version(5)",
    "PRAGMA journal_mode = WAL",
    "PRAGMA writable_schema = ON",
    "PRAGMA case_sensitive_like = ON",
    "PRAGMA database_list",
    "SELECT * FROM pragma_optimize",
    "SELECT LOAD_EXTENSION('absent')",
    "SELECT fts3_tokenizer('simple')",
]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


async def test_whatever_is_not_a_read_is_refused_and_changes_no_file(mount, database, tmp_path):
    async with mount(url=database(SCRIPT)) as db:
        before = contents(tmp_path)
        for sql in NOT_READS:
            assert "this database is read-only" in await db.error(sql), sql
        await db.error("SELECT 1; DELETE FROM notes")
        await db.error("SELECT optimize(old_pages) FROM old_pages")
        assert contents(tmp_path) == before
        assert await db.rows("SELECT * FROM notes WHERE body LIKE 'ONE'") == [[1, "one"]]


ESCAPES = [
    "ATTACH 'other.db' AS other",
    "ATTACH 'file:other.db?mode=rwc' AS other",
    "ATTACH ':memory:' AS other",
    "VACUUM",
    "VACUUM INTO 'copy.db'",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT held",
    "DELETE FROM notes; COMMIT",
    "DELETE FROM notes; ATTACH 'other.db' AS other",
    "PRAGMA journal_mode = WAL",
    "PRAGMA writable_schema = ON",
    "PRAGMA user_version = 5",
    "PRAGMA temp_store_directory = '.'",
    "UPDATE sqlite_master SET sql = ''",
    "CREATE TEMP TABLE scratch (x)",
    "CREATE VIRTUAL TABLE raw USING dbstat",
    "INSERT INTO notes (body) VALUES (load_extension('absent'))",
    "CREATE TABLE copy AS SELECT fts3_tokenizer('simple')",
]


async def test_a_writable_mount_keeps_query_to_reads_and_execute_to_its_own_file(mount, database, tmp_path):
    async with mount(url=database(SCRIPT), writable=True) as db:
        before = contents(tmp_path)
        for sql in NOT_READS:
            assert "read-only" in await db.error(sql), sql
        for sql in ESCAPES:
            await db.refusal("execute", sql=sql)
        for sql in ("DELETE FROM notes", "SELECT 1; DELETE FROM notes", "; DELETE FROM notes"):
            await db.refusal("explain", sql=sql)
        assert contents(tmp_path) == before


async def test_the_sample_is_read_only_too(mount):
    async with mount() as db:
        for sql in ("DELETE FROM orders", "VACUUM INTO 'copy.db'"):
            assert "this database is read-only" in await db.error(sql)


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("SELECT body FROM pages WHERE pages MATCH 'strip'", "a power strip"),
        ("SELECT body FROM old_pages WHERE old_pages MATCH 'lamp'", "a desk lamp"),
        ("SELECT id FROM boxes WHERE low < 5", 7),
        ("SELECT value FROM json_each('[4]')", 4),
        ("SELECT name FROM pragma_index_list('notes')", "by_body"),
        ("PRAGMA TABLE_INFO(boxes)", "id"),
        ("PRAGMA user_version", 0),
        ("PRAGMA integrity_check", "ok"),
        ("EXPLAIN QUERY PLAN SELECT 1", "SCAN CONSTANT ROW"),
    ],
)
async def test_reads_that_do_more_inside_sqlite_are_not_refused(mount, database, sql, value):
    async with mount(url=database(SCRIPT)) as db:
        assert value in (await db.rows(sql))[0]
