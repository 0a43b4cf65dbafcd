"""SQLite's connections are reused, and that shows in nothing but the cost."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from regleta_sql.adapters.sqlite.connection import Cancellation, Source
from regleta_sql.adapters.sqlite.readers import Readers, per_schema


def write(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    time.sleep(0.03)  # A file that has only just changed gets a new connection anyway.


@pytest.fixture(params=["delete", "wal"])
def files(request, tmp_path):
    """Two whose sizes and counters are the same."""
    for name in "ab":
        script = f"CREATE TABLE t ({name}); INSERT INTO t VALUES ('{name}')"
        write(tmp_path / f"{name} %.db", f"PRAGMA journal_mode = {request.param}; {script}")
    return tmp_path / "a %.db", tmp_path / "b %.db"


@pytest.fixture
def run(files):
    with closing(Readers(Source(files[0].as_uri()))) as readers:
        yield lambda work: readers.run(lambda connection, _: work(connection), Cancellation())


def everything(connection):
    cursor = connection.execute("SELECT * FROM t")
    return [name for name, *_ in cursor.description], cursor.fetchall()


def test_the_schema_is_read_once_for_each_change(files, run):
    readings = []
    read = per_schema(lambda connection: readings.append(1) or everything(connection)[0])
    assert [run(read), run(read), len(readings)] == [["a"], ["a"], 1]
    write(files[0], "ALTER TABLE t ADD c")
    assert [run(read), run(read), len(readings)] == [["a", "c"], ["a", "c"], 2]


@pytest.mark.parametrize("put", [os.replace, shutil.copy2])
def test_a_replaced_file_is_seen_at_once(files, run, put):
    run(everything)
    write(files[0], "UPDATE t SET a = 'c'")
    write(files[1], "UPDATE t SET b = 'd'")
    assert run(everything) == (["a"], [("c",)])
    put(files[1], files[0])
    time.sleep(0.03)
    assert run(everything) == (["b"], [("d",)])


def test_a_writer_that_stays_open_is_seen_even_during_a_query(files, run):
    run(everything)
    with closing(sqlite3.connect(files[0], isolation_level=None)) as writer:

        def interrupted(connection):
            writer.execute("UPDATE t SET a = 'new'")
            return everything(connection)

        assert run(interrupted) == run(everything) == (["a"], [("new",)])


def test_a_limit_does_not_pass_to_the_next_query(run):
    def lower(connection):
        return connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100)

    assert run(lower) == run(lower) > 100


async def test_a_mount_hides_a_new_table_at_once_and_opens_no_connection_between_changes(
    mount, database, monkeypatch
):
    path, opened, connect = database(), [], sqlite3.connect
    async with mount(url=path, hide=["secret*"]) as db:
        write(path, "CREATE TABLE secret_a (x)")
        await db.rows("SELECT * FROM notes")
        write(path, "CREATE TABLE secret_b (x)")
        await db.rows("SELECT * FROM notes")
        monkeypatch.setattr(
            sqlite3, "connect", lambda *given, **more: opened.append(given[0]) or connect(*given, **more)
        )
        await db.rows("SELECT * FROM notes")
        assert not [name for name in opened if path.name in str(name)]
        assert "no table" in await db.error("SELECT * FROM secret_b")
