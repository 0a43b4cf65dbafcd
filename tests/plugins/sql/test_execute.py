"""`writable = true`."""


async def test_execute_is_marked_destructive(mount, database):
    async with mount(url=database(), writable=True) as db:
        tools = {tool.name: tool.annotations for tool in (await db.client.list_tools()).tools}
    assert (tools["db_execute"].destructive_hint, tools["db_execute"].read_only_hint) == (True, False)


async def test_it_commits_and_counts_every_row_whatever_it_returns(mount, database):
    async with mount(url=database(), writable=True, max_rows=1) as db:
        done = await db.call("execute", sql="UPDATE notes SET body = :b RETURNING body", params={"b": "a;'"})
        assert done == {"rows_affected": 3, "columns": ["body"], "rows": [["a;'"]], "truncated": True}
        done = await db.call("execute", sql="WITH one AS (SELECT 1) DELETE FROM notes WHERE id IN one")
        assert done == {"rows_affected": 1, "columns": [], "rows": [], "truncated": False}
        assert await db.rows("SELECT count(*), min(body) FROM notes") == [[2, "a;'"]]


async def test_an_error_rolls_everything_back(mount, database):
    database("CREATE TABLE tags (note REFERENCES notes DEFERRABLE INITIALLY DEFERRED)")
    mistakes = {
        "INSERT OR FAIL INTO notes VALUES (4, 'four'), (1, 'again')": "UNIQUE constraint failed",
        "INSERT INTO tags VALUES (1), (9)": "FOREIGN KEY constraint failed",
        "INSERT INTO notes (bdy) VALUES ('x')": "The nearest: notes.body",
        "DELETE FROM notes; DELETE FROM tags": "one statement at a time",
        "/* no */ -- DELETE FROM notes": "no statement",
    }
    async with mount(url=database(), writable=True) as db:
        for sql, cause in mistakes.items():
            assert cause in await db.refusal("execute", sql=sql)
        assert await db.rows("SELECT count(*), (SELECT count(*) FROM tags) FROM notes") == [[3, 0]]


async def test_definitions_run_and_show_at_once(mount, database):
    async with mount(url=database(), writable=True, hide=["notes"]) as db:
        assert await db.found() == []
        for sql in (
            "CREATE TABLE drafts (id INTEGER PRIMARY KEY AUTOINCREMENT, body)",
            "ALTER TABLE drafts ADD COLUMN size CHECK (size > 0)",
            "ALTER TABLE drafts RENAME TO letters",
            "CREATE INDEX by_size ON letters (size)",
            "CREATE VIRTUAL TABLE pages USING fts5(body)",
            "CREATE TRIGGER copy AFTER INSERT ON letters BEGIN INSERT INTO pages VALUES (new.body); END;",
        ):
            assert (await db.call("execute", sql=sql))["rows_affected"] is None
        assert await db.found() == ["letters", "pages"]
        assert (await db.call("execute", sql="INSERT INTO letters (body) VALUES ('hi')"))[
            "rows_affected"
        ] == 1
        assert await db.rows("SELECT * FROM pages('hi')") == [["hi"]]
        await db.call("execute", sql="DROP TABLE letters")
        assert await db.found() == ["pages"]
