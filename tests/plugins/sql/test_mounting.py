"""The `url` setting, and the sample that stands in without one."""

import sqlite3
import sys
from contextlib import closing

import pytest

from regleta import MountContext
from regleta_sql import plugin
from regleta_sql.adapters.urls import open_database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits
from regleta_sql.domain.schema import Hidden


async def what_it_says(db):
    tools = (await db.client.list_tools()).tools
    assert {tool.name for tool in tools} == {"db_query", "db_explain", "db_list_tables", "db_describe_table"}
    assert all(tool.annotations.read_only_hint for tool in tools)
    texts = [db.client.instructions, await db.schema(), await db.ask("Who?")]
    return texts + [tool.description for tool in tools]


async def test_with_no_url_it_serves_a_shop_and_says_that_it_is_a_sample(mount):
    async with mount() as db:
        assert all("sample: a fictional shop" in text for text in await what_it_says(db))
        assert await db.rows("SELECT total FROM order_totals WHERE order_id = 3") == [[74.7]]
        assert await db.rows("PRAGMA foreign_key_check") == []


async def test_every_answer_of_the_sample_says_that_it_is_fictional(mount):
    one = {"sql": "SELECT 1"}
    calls = {"query": one, "explain": one, "list_tables": {}, "describe_table": {"table": "orders"}}
    async with mount() as db:
        for tool, arguments in calls.items():
            assert "fictional" in (await db.call(tool, **arguments))["note"]
            assert len((await db.client.call_tool(f"db_{tool}", arguments)).content) == 1
        assert "fictional" in await db.error("SELECT * FROM staff")


@pytest.mark.parametrize(("url", "is_sample"), [(None, True), ("shop.db", False)])
def test_it_tells_the_gateway_when_it_is_the_sample(tmp_path, url, is_sample):
    context = MountContext("sql", plugin.Settings(url=url), tmp_path, tmp_path, list)
    assert plugin.regleta_is_sample(context) is is_sample


async def test_a_real_database_has_nothing_of_the_sample(mount, database):
    async with mount(url=database()) as db:
        assert not any("fictional" in text for text in await what_it_says(db))
        assert "note" not in await db.query("SELECT 1")
        assert "There is no table" in await db.error("SELECT * FROM customers")


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("data/a.db", "data/a.db"),
        ("data/a.db", "{folder}/data/a.db"),
        ("data/a.db", "~/data/a.db"),
        ("data/a.db", "sqlite:///data/a.db"),
        ("data/a.db", "sqlite:///{folder}/data/a.db"),
        ("data/a.db", " SQLite+pysqlite:///data/a.db\n"),
        ("año #1 100%25?.db", "año #1 100%25?.db"),
        ("my shop.db", "sqlite:///my shop.db"),
        ("my shop.db", "sqlite:///my%20shop.db"),
    ],
)
async def test_every_spelling_finds_the_file_from_any_folder(database, tmp_path, monkeypatch, name, url):
    database(name=name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path.parent)
    opened = open_database(url.format(folder=tmp_path), tmp_path, Hidden(), writable=False)
    assert (await opened.query("SELECT count(*) FROM notes", {}, Limits(1, 1))).rows == [[3]]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("missing.db", "There is no file at .*missing.db"),
        ("sqlite:///missing.db", "There is no file at .*missing.db"),
        ("sqlite:///staff.csv", "staff.csv as a SQLite database: file is not a database"),
        ("sqlite:///.", "is a folder"),
        ("", "url is empty"),
        ("sqlite://shop.db", "three slashes"),
        ("sqlite:///shop.db?vfs=other", "unknown option 'vfs'"),
        ("oracle://ana:hunter2@db.invalid/shop", "oracle:// is not supported"),
        ("jdbc:mysql://db.invalid/shop?password=hunter2", "names no user"),
        ("host=db.invalid password=hunter2", "no file where url points"),
        ("ana:hunter2@db.invalid/shop", "no file where url points"),
    ],
)
def test_a_wrong_url_names_its_cause_shows_no_password_and_creates_nothing(tmp_path, url, cause):
    (tmp_path / "staff.csv").write_text("id,name\n1,Ana\n")
    with pytest.raises(SqlError, match=cause) as raised:
        open_database(url, tmp_path, Hidden(), writable=False)
    assert "hunter2" not in str(raised.value)
    assert [path.name for path in tmp_path.iterdir()] == ["staff.csv"]


@pytest.mark.parametrize(("scheme", "extra"), [("postgresql+psycopg", "postgres"), ("mariadb", "mysql")])
def test_a_missing_driver_names_its_extra(tmp_path, monkeypatch, scheme, extra):
    monkeypatch.setitem(sys.modules, f"regleta_sql.adapters.{extra}.database", None)
    with pytest.raises(SqlError, match=f"`{extra}` extra"):
        open_database(f"{scheme}://db.invalid/shop", tmp_path, Hidden(), writable=False)


async def test_the_health_check_fails_while_the_file_is_gone_and_not_while_it_is_locked(database, tmp_path):
    path = database()
    opened = open_database(str(path), tmp_path, Hidden(), writable=False)
    path.unlink()
    with pytest.raises(SqlError, match="The file is gone"):
        await opened.ping()
    with closing(sqlite3.connect(database())) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        await opened.ping()


def test_check_reports_each_mount_that_fails(regleta, configure):
    configure("""
        plugins = []
        mounts.lost = { plugin = "sql", settings = { url = "missing.db" } }
        mounts.none = { plugin = "sql", settings = { max_rows = 0 } }
        mounts.demo = { plugin = "sql", settings = { writable = true } }
    """)
    finished = regleta("check")
    output = " ".join((finished.stdout + finished.stderr).split())
    assert finished.returncode == 1
    assert "There is no file at" in output
    assert "max_rows" in output
    assert "the sample is read-only" in output
    assert "Traceback" not in output


async def test_a_database_that_is_locked_at_the_start_serves_afterwards(mount, database):
    path = database()
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        async with mount(url=path) as db:
            await db.client.list_tools()
            writer.rollback()
            assert await db.rows("SELECT count(*) FROM notes") == [[3]]


async def test_it_reads_what_a_live_writer_has_committed(mount, database):
    path = database()
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        async with mount(url=path) as db:
            writer.execute("DELETE FROM notes")
            assert await db.rows("SELECT count(*) FROM notes") == [[3]]
            writer.commit()
            assert await db.rows("SELECT count(*) FROM notes") == [[0]]
