"""Data files as a database: its guard, its values, and how it follows the files."""

import sys
from importlib.metadata import PackageNotFoundError

import anyio
import pytest

from regleta_sql.adapters.files import database as files
from regleta_sql.adapters.files import folder
from regleta_sql.adapters.urls import open_database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden
from tests.plugins.sql.twins import assert_same_answers

pytestmark = pytest.mark.anyio

VALUES = {
    "1.1::FLOAT": 1.1,
    "9007199254740993": "9007199254740993",
    "2.50": 2.5,
    "12345678901234567.89": "12345678901234567.89",
    "'nan'::DOUBLE": "NaN",
    "NULL": None,
    "true": True,
    "'ab'::BLOB": "YWI=",
    "'b'::ENUM('a', 'b')": "b",
    "DATE '2024-01-13'": "2024-01-13",
    "DATE 'infinity'": "infinity",
    "TIMESTAMP '0044-03-15 (BC) 10:00:00'": "-0043-03-15T10:00:00",
    "TIMESTAMP_NS '2024-01-13 10:00:00.123456789'": "2024-01-13T10:00:00.123456789",
    "TIMESTAMPTZ '2024-01-13 10:00:00+01'": "2024-01-13T09:00:00+00:00",
    "INTERVAL '14 months 2 days 3 seconds'": "P1Y2M2DT3S",
    "{'on': [DATE '2024-01-13', NULL]}": {"on": ["2024-01-13", None]},
    "MAP {1: TIME '10:00'}": {"1": "10:00:00"},
    """'{"a": 1}'::JSON""": {"a": 1},
}
REFUSED = {
    "COPY sales TO '{folder}/out.csv'": "read-only",
    "WITH x AS (COPY sales TO '{folder}/out.csv') SELECT 1": "read-only",
    "CREATE TEMP TABLE sales AS SELECT 1": "read-only",
    "ATTACH '{folder}/out.db'": "read-only",
    "SET threads = 1": "read-only",
    "LOAD json": "read-only",
    "SELECT 1; SELECT 2": "one statement",
    "-- nothing": "no statement",
    "FROM read_text('{folder}/sales.csv')": "each file is a table",
    "DESCRIBE FROM read_csv('{folder}/sales.csv')": "each file is a table",
    "FROM '{folder}/sales.csv'": "no table",
    "FROM enable_logging()": "table functions",
    "FROM query('SELECT 1')": "table functions",
    "FROM duckdb_databases": "catalogue is closed",
    "FROM information_schema.tables": "catalogue is closed",
    "SHOW TABLES": "catalogue is closed",
    "SELECT current_setting('allowed_paths')": "DuckDB itself",
    "PIVOT sales ON city USING sum(units)": "list its values",
    "SELECT :absent": "no value for :absent",
    "SELECT ?": "as :name",
    "SELECT unit FROM sales": "The nearest: sales.units",
    "SELECT s.unit FROM sales s": "The nearest: sales.units",
    "FROM sale": "The nearest: sales",
    "SELEC 1": "syntax error",
}


@pytest.fixture(autouse=True)
def _settle_at_once(monkeypatch):
    monkeypatch.setattr(folder, "SETTLE_SECONDS", 0)


@pytest.fixture
def sales(tmp_path):
    path = tmp_path / "data" / "sales.csv"
    path.parent.mkdir()
    path.write_text("city,units\nVigo,3\nLugo,4\nVigo,5\n")
    return path


async def test_a_file_answers_queries_and_nothing_else(mount, sales):
    saved = {"sql": "SELECT :day + 1", "description": "The next day", "params": {"day": "date"}}
    async with mount(url=sales, max_rows=2, queries={"after": saved}) as db:
        assert (await db.call("after", day="2024-01-31"))["rows"] == [["2024-02-01"]]
        assert await db.query("SELECT units, units FROM sales ORDER BY 1 DESC; -- end") == {
            "columns": ["units", "units"],
            "rows": [[5, 5], [4, 4]],
            "truncated": True,
        }
        assert (await db.query("FROM range(1000000000000)"))["truncated"]
        assert await db.rows(f"SELECT {', '.join(VALUES)}") == [list(VALUES.values())]
        assert await db.rows(
            "SELECT 'ñ :a', :a::INT, :A, ([7, 8])[1:n], :limit FROM (SELECT 1 n) WHERE n IN :ids -- :b",
            {"a": 1, "A": "it's", "limit": None, "ids": [1, 2], "spare": 0},
        ) == [["ñ :a", 1, "it's", [7], None]]
        exact = "SELECT round(1.005 * :one, 2), 1.15 * :r, 0.1::DOUBLE = :r, :tiny"
        assert await db.rows(exact, {"one": 1.0, "r": 0.1, "tiny": 1e-300}) == [[1.01, 0.115, True, 1e-300]]
        assert "sales" in str(await db.call("explain", sql="FROM sales WHERE units > :n", params={"n": 3}))
        assert '"city" VARCHAR, -- e.g. "Vigo", "Lugo"' in await db.schema()
        for sql, cause in REFUSED.items():
            assert cause in await db.error(sql.format(folder=sales.parent)), sql
        assert list(sales.parent.iterdir()) == [sales]

        await db.rows("SELECT setseed(0.5)")
        first = await db.rows("SELECT random()")
        await db.rows("SELECT setseed(0.5)")
        assert await db.rows("SELECT random()") != first

        if sys.platform == "linux":
            assert "2,000,000,000 bytes" in await db.error("SELECT length(repeat('x', 3000000000))")
        with anyio.move_on_after(0.3) as endless:
            await db.rows("SELECT sum(range) FROM range(1000000000000)")
        assert endless.cancelled_caught


async def test_the_next_query_sees_what_became_of_each_file(mount, sales, tmp_path):
    data = sales.parent
    (tmp_path / "outside.csv").write_text("a,b\n1,2\n")
    (data / "link.csv").symlink_to(tmp_path / "outside.csv")
    for name in ("~$sales.xlsx", "notes.md", "twin.csv", "Twin.tsv", "gone.csv", "secret.csv"):
        (data / name).write_text("a\n1\n")
    (data / "it's [1].jsonl").write_text('{"a": 1, "pay": 7}\n')
    async with mount(url=data, hide=["secret"], hide_columns=["*.pay"]) as db:
        assert sorted(await db.found()) == ["Twin", "gone", "it's [1]", "link", "sales"]
        assert await db.rows('''FROM "it's [1]"''') == [[1]]
        assert "no table" in await db.error("FROM secret")
        assert "leaves the folder" in await db.error("FROM link")
        assert "Twin.tsv and twin.csv" in await db.error("FROM twin")

        (data / "gone.csv").unlink()
        (data / "Twin.tsv").unlink()
        sales.write_text("city,units\nVigo,9\n")
        (data / "it's [1].jsonl").write_text('{"a": 1, "pay": 7}\n{"a": 2, "pay": 31337')
        (data / "new.parquet").write_bytes(b"PAR1")
        assert await db.rows("SELECT units, a FROM sales, twin") == [[9, 1]]
        assert "no table" in await db.error("FROM gone")
        assert "new.parquet" in await db.error("FROM new")
        damaged = await db.error('''FROM "it's [1]"''')
        assert "cannot be read" in damaged
        assert "31337" not in damaged

        (data / "it's [1].jsonl").write_text('{"a": 1, "salary": 7}\n')
        assert "Nothing is served" in await db.error('''FROM "it's [1]"''')


async def test_a_file_that_is_being_written_is_not_served(sales, monkeypatch):
    async def write_more(_seconds):
        sales.write_text(sales.read_text() + "Lugo,")

    monkeypatch.setattr(folder.anyio, "sleep", write_more)
    (table,) = (await folder.Folder(sales, Hidden()).current()).tables
    assert "sales.csv is being written" in table.problem


async def test_a_plan_needs_the_right_to_query(mount, tmp_path):
    async with mount({"deny": ["db_query"]}, url=tmp_path) as db:
        assert "plans tell of the values" in await db.refusal("explain", sql="SELECT 1")


async def test_files_that_differ_only_in_hidden_values_give_the_same_answers(mount, tmp_path_factory):
    def build(tables):
        data = tmp_path_factory.mktemp("twin")
        for name, rows in tables.items():
            lines = [rows[0], *(row.values() for row in rows)]
            (data / f"{name}.csv").write_text("".join(f"{','.join(map(str, line))}\n" for line in lines))
        return data

    extra = ["SUMMARIZE staff", "SELECT to_json(staff) FROM staff", "SELECT stats(COLUMNS(*)) FROM staff"]
    await assert_same_answers(mount, build, extra, count=20)


def test_writable_is_refused(sales):
    with pytest.raises(SqlError, match="read-only"):
        open_database(str(sales), sales.parent, Hidden(), writable=True)


def test_a_missing_extra_is_named(sales, monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(files, "version", absent)
    with pytest.raises(SqlError, match=r"regleta\[files\]"):
        open_database(str(sales), sales.parent, Hidden(), writable=False)
