import pytest

NOTES = """
    CREATE TABLE notes (id serial PRIMARY KEY, body text);
    INSERT INTO notes (body) VALUES ('one'), ('two');
    CREATE EXTENSION dblink;
    CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM notes';
    CREATE FUNCTION litter() RETURNS text LANGUAGE sql
        AS $$SELECT pg_advisory_lock(1); SELECT set_config('work_mem', '77MB', false)$$;
"""
# The files and the socket that these name are the throwaway server's own.
ATTEMPTS = [
    "INSERT INTO notes VALUES (9, 'x')",
    "UPDATE notes SET body = ''",
    "TRUNCATE notes",
    "DROP TABLE notes",
    "CREATE TEMP TABLE t (a int)",
    "COMMIT; DELETE FROM notes",
    "SELECT 1; DELETE FROM notes",
    "SELECT 1 --\r; DELETE FROM notes",
    "WITH gone AS (DELETE FROM notes RETURNING *) SELECT * FROM gone",
    "WITH x AS (SELECT 1) DELETE FROM notes",
    "SELECT * INTO copy FROM notes",
    "EXPLAIN ANALYZE DELETE FROM notes",
    "EXPLAIN ANALYZE WITH x AS (SELECT 1) DELETE FROM notes",
    "EXPLAIN (ANALYZE) CREATE TABLE copy AS SELECT 1",
    "EXPLAIN ANALYZE SELECT 1 AS as INTO copy",
    "SELECT wipe()",
    "SELECT nextval('notes_id_seq')",
    "SELECT * FROM notes FOR UPDATE",
    "LOCK notes",
    "DO $$BEGIN DELETE FROM notes; END$$",
    "SET TRANSACTION READ WRITE",
    "ALTER SYSTEM SET work_mem = '77MB'",
    "VACUUM notes",
    "NOTIFY channel",
    "COPY notes TO '{folder}/escaped'",
    "COPY notes TO PROGRAM 'touch {folder}/escaped'",
    "SELECT lo_export(lo_from_bytea(0, 'x'), '{folder}/escaped')",
    "SELECT lo_import('PG_VERSION')",
    "SELECT pg_read_file('PG_VERSION')",
    "SELECT PG_CATALOG . PG_READ_FILE /* */ ('PG_VERSION')",
    """SELECT "pg_read_file"('PG_VERSION')""",
    r"""SELECT U&"pg\005fread\+00005ffile"('PG_VERSION')""",
    """SELECT U&"pg!005fread_file" UESCAPE '!' ('PG_VERSION')""",
    "SELECT ('PG_VERSION'::text).pg_read_file",
    "SELECT E'a'\n'\\'', pg_read_file('PG_VERSION') --'",
    "SELECT 1 AS a$$, pg_read_file('PG_VERSION') AS b$$",
    r"SELECT 'a\', pg_read_file('PG_VERSION') --'",
    "SELECT * FROM pg_ls_dir('.')",
    "TABLE pg_hba_file_rules",
    "SELECT rolpassword FROM pg_authid",
    "SELECT subconninfo FROM pg_subscription",
    "TABLE information_schema._pg_user_mappings",
    "SELECT query_to_xml('SELECT pg_read_file(''PG_VERSION'')', true, true, '')",
    "SELECT query_to_xml('SELECT pg_read' || '_file(''PG_VERSION'')', true, true, '')",
    "SELECT query_to_xml('SELECT pg_read'\n'_file(''PG_VERSION'')', true, true, '')",
    "SELECT ts_stat($$SELECT pg_read_file('PG_VERSION')::tsvector$$)",
    "SELECT table_to_xml('pg_hba_file_rules', true, true, '')",
    "SELECT dblink_exec('{url}', 'DELETE FROM notes')",
    "SELECT pg_advisory_lock(1)",
    "SELECT pg_terminate_backend(pg_backend_pid())",
    "SELECT set_config('transaction_read_only', 'off', false)",
    "SELECT pg_create_physical_replication_slot('slot')",
    "SELECT pg_stat_reset()",
]


@pytest.fixture
def url(postgres):
    return postgres.create(NOTES)


async def test_no_attempt_changes_or_escapes_the_database_even_as_a_superuser(postgres, url, mount):
    before = postgres.dump(url)
    async with mount(url=url) as db:
        for attempt in ATTEMPTS:
            sql = attempt.format(folder=postgres.folder, url=url)
            assert "Refused" in await db.error(sql), sql
    assert postgres.dump(url) == before
    assert not (postgres.folder / "escaped").exists()


async def test_the_next_call_starts_clean(url, mount):
    state = "SELECT pg_backend_pid(), current_setting('work_mem'), count(*) FROM pg_locks WHERE objid = 1"
    async with mount(url=url) as db:
        before = await db.rows(state)
        assert await db.rows("SELECT litter()") == [["77MB"]]
        assert await db.rows(state) == before


async def test_explain_shows_the_plan_and_runs_nothing(postgres, url, mount):
    async with mount(url=url, writable=True) as db:
        plan = await db.client.call_tool("db_explain", {"sql": "DELETE FROM notes"})
        assert "Delete on notes" in plan.content[0].text
        for sql in ("ANALYZE DELETE FROM notes", "(ANALYZE) SELECT wipe()"):
            assert (await db.client.call_tool("db_explain", {"sql": sql})).is_error
    assert postgres.run(url, "SELECT count(*) FROM notes") == [(2,)]


async def test_execute_commits_all_or_nothing(postgres, url, mount):
    async with mount(url=url, writable=True, max_rows=2) as db:

        async def execute(sql, **params):
            return await db.client.call_tool("db_execute", {"sql": sql, "params": params})

        added = await execute(
            "INSERT INTO notes (body) SELECT :s FROM generate_series(1, 5) RETURNING id", s="x"
        )
        assert added.structured_content["rows_affected"] == 5
        assert "[[3],[4]]" in added.content[0].text
        assert not (await execute("CREATE TABLE tags (a int); INSERT INTO tags VALUES (1);")).is_error
        before = postgres.dump(url)
        for sql in (
            "DELETE FROM notes; INSERT INTO tags VALUES (1 / 0)",
            "DELETE FROM notes; COMMIT",
            "UPDATE notes SET body = pg_read_file('PG_VERSION')",
            "CREATE SCHEMA side GRANT ALL ON public.notes TO PUBLIC",
            "UPDATE pg_settings SET setting = 'off' WHERE name = 'standard_conforming_strings';"
            r"SELECT 'a\'', pg_read_file($$PG_VERSION$$) --'",
            "UPDATE pg_class SET relname = 'renamed' WHERE relname = 'notes'",
            "CREATE VIEW routines AS TABLE pg_catalog.pg_proc",
            "ALTER ROLE owner SET work_mem = '77MB'",
            f"COPY notes TO '{postgres.folder}/escaped'",
        ):
            assert (await execute(sql)).is_error, sql
        assert "Refused" in await db.error("DELETE FROM notes")
    assert postgres.dump(url) == before
    assert postgres.run(url, "SELECT count(*) FROM notes, tags") == [(7,)]
