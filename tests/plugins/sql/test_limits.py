"""Rows, bytes and time are capped while the query runs."""

import sqlite3
from contextlib import closing

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta_sql.adapters.sqlite.connection import Cancellation
from regleta_sql.domain.results import Limits, as_json, collect

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
# It reads `notes`, so it holds the file's lock for as long as SQLite works on it.
ENDLESS = f"{COUNTING} SELECT count(*) FROM n, notes"


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0)) as writer:
        try:
            writer.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            return True
    return False


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.01)


async def test_an_endless_query_is_cut_at_the_default_of_200_rows(mount, database):
    async with mount(url=database()) as db:
        answer = await db.query(f"-- every number\n{COUNTING} SELECT i FROM n")
    assert answer == {"columns": ["i"], "rows": [[i] for i in range(1, 201)], "truncated": True}


@pytest.mark.parametrize(("max_rows", "count", "truncated"), [(1, 1, True), (3, 3, False), (4, 3, False)])
async def test_truncated_is_true_only_when_rows_were_left_out(mount, database, max_rows, count, truncated):
    path = database()
    async with mount(url=path, max_rows=max_rows) as db:
        answer = await db.query("SELECT * FROM notes")
        assert not is_locked(path)
    assert (len(answer["rows"]), answer["truncated"]) == (count, truncated)


async def test_wide_rows_are_cut_at_a_megabyte(mount):
    async with mount() as db:
        answer = await db.query(f"{COUNTING} SELECT hex(zeroblob(150000)) FROM n")
    assert (len(answer["rows"]), answer["truncated"]) == (3, True)


async def test_a_row_that_cannot_fit_is_an_error_and_not_an_empty_answer(mount, database):
    path = database()
    async with mount(url=path) as db:
        assert "substr()" in await db.error("SELECT zeroblob(900000) FROM notes")
        assert not is_locked(path)


@given(st.lists(st.tuples(st.text(max_size=10))), st.integers(1, 20), st.integers(70, 300))
def test_an_answer_is_the_longest_prefix_that_fits(source, max_rows, max_bytes):
    def fits(rows):
        return len(rows) <= max_rows and len(as_json(rows).encode()) - len("[") <= max_bytes

    result = collect(["text"], source, Limits(max_rows, timeout=1, max_bytes=max_bytes))
    count = len(result.rows)
    assert result.rows == [list(row) for row in source[:count]]
    assert fits(result.rows)
    assert result.truncated == (count < len(source))
    assert not (result.truncated and fits(source[: count + 1]))


async def test_the_timeout_stops_the_query_inside_sqlite(mount, database):
    path = database()
    async with mount(url=path, timeout=0.2) as db:
        assert "stopped at the timeout of 0.2 s" in await db.error(ENDLESS)
        await until(lambda: not is_locked(path))


async def test_a_slow_query_lets_others_pass_and_stops_when_its_caller_leaves(mount, database):
    path = database()
    async with mount(url=path, timeout=600) as db:
        async with anyio.create_task_group() as callers:
            callers.start_soon(db.query, ENDLESS)
            await until(lambda: is_locked(path))
            assert await db.rows("SELECT count(*) FROM notes") == [[3]]
            callers.cancel_scope.cancel()
        await until(lambda: not is_locked(path))


async def test_a_write_that_times_out_is_rolled_back(mount, database):
    path = database()
    async with mount(url=path, writable=True, timeout=0.3) as db:
        endless = f"{COUNTING} INSERT INTO notes (body) SELECT i FROM n WHERE i % 1000 = 0"
        assert "rolled back" in await db.refusal("execute", sql=endless)
        await until(lambda: not is_locked(path))
        assert await db.rows("SELECT count(*) FROM notes") == [[3]]


async def test_explain_runs_nothing(mount, database):
    async with mount(url=database(), timeout=5) as db:
        assert "SCAN notes" in str(await db.call("explain", sql=ENDLESS))
        plan = await db.call("explain", sql="SELECT * FROM notes WHERE id = :id;", params={"id": 1})
    assert plan["columns"] == ["id", "parent", "detail"]
    assert "USING INTEGER PRIMARY KEY" in plan["rows"][0][2]


def test_a_cancellation_before_the_statement_starts_still_stops_it():
    cancellation = Cancellation()
    with closing(sqlite3.connect(":memory:")) as connection, cancellation.interrupting(connection):
        cancellation.request()
        with pytest.raises(sqlite3.OperationalError, match="interrupted"):
            connection.execute(f"{COUNTING} SELECT count(*) FROM (SELECT i FROM n LIMIT 10000000)")
