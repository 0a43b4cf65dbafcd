import json

from hypothesis import given
from hypothesis import strategies as st

from regleta_sql.adapters.postgres.values import Type

TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'so so');
    CREATE DOMAIN score AS int;
    CREATE DOMAIN scores AS score[];
"""
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
VALUES = {
    "9007199254740992": 9007199254740992,
    "9007199254740993": "9007199254740993",
    "12345678901234567890.1234567890": "12345678901234567890.1234567890",
    "'NaN'::numeric": "NaN",
    "0.1::float8 + 0.2": 0.30000000000000004,
    "ARRAY['NaN', '-Infinity']::float4[]": ["NaN", "-Infinity"],
    "true": True,
    "NULL::int": None,
    "''": "",
    "date '2024-02-29'": "2024-02-29",
    "date 'infinity'": "infinity",
    "timestamptz '-infinity'": "-infinity",
    "date '0044-03-15 BC'": "-0043-03-15",
    "timestamp '0001-01-01 10:00 BC'": "0000-01-01T10:00:00",
    "date '12345-01-01'": "+12345-01-01",
    "timestamp '2024-02-29 10:00:00.5'": "2024-02-29T10:00:00.500000",
    "timestamptz '2024-02-29 10:00+02'": "2024-02-29T08:00:00+00:00",
    "time '24:00'": "24:00:00",
    "timetz '10:00+05:30'": "10:00:00+05:30",
    "interval '1 year 2 months -3 days 4 hours'": "P1Y2M-3DT4H",
    "interval '-100 hours -0.5 seconds'": "PT-100H-0.5S",
    "interval '0'": "PT0S",
    "interval '1 day'::text": "1 day",
    "'[12345678901234567890, 0.1, 0.12345678901234567890]'::jsonb": [
        "12345678901234567890",
        0.1,
        "0.12345678901234567890",
    ],
    """'{"a": {"b": [1e999, null]}}'::json""": {"a": {"b": ["1e999", None]}},
    """'{"a":1,"a":2}'::json""": '{"a":1,"a":2}',
    r"""'"\ud800"'::json""": r'"\ud800"',
    "(repeat('[', 99) || repeat(']', 99))::json": json.loads("[" * 99 + "]" * 99),
    "(repeat('[', 3000) || repeat(']', 3000))::json": "[" * 3000 + "]" * 3000,
    "ARRAY[[1, 2], [3, NULL]]": [[1, 2], [3, None]],
    "'[0:1]={1,2}'::int[]": [1, 2],
    r"""ARRAY['NULL', '', 'a,"b\', NULL]""": ["NULL", "", 'a,"b\\', None],
    "ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']": ["(1,1),(0,0)", "(2,2),(0,0)"],
    "ARRAY['so so'::mood]": ["so so"],
    "'{1,2}'::scores": [1, 2],
    "'sad'::mood": "sad",
    f"'{UUID.upper()}'::uuid": UUID,
    r"'\x00ff'::bytea": "AP8=",
    "int4range(1, 5)": "[1,5)",
    "point(1, 2)": "(1,2)",
    "'año 数据'": "año 数据",
}
AS_WRITTEN = {
    "SELECT 'a;b' LIKE '%;%', 7 % 4;": [[True, 3]],
    "-- DROP; :x\n/* a /* nested; */ :y */ SELECT ':z'; -- end": [[":z"]],
    "(SELECT 1) UNION ALL (SELECT 2)": [[1], [2]],
    "WITH x AS (SELECT $t$pg_read_file('a'); $$ $t$) TABLE x": [["pg_read_file('a'); $$ "]],
    r"SELECT E'a\';b', 'c\'": [["a';b", "c\\"]],
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) FROM generate_series(1, 2) n": [[1.5]],
    "SELECT t.lo_orderkey AS into, set_config FROM (VALUES (1, 2)) t (lo_orderkey, set_config)": [[1, 2]],
    """SELECT '{"a": 1}'::jsonb ? 'a'""": [[True]],
    "SELECT word FROM ts_stat('SELECT ''cat''::tsvector')": [["cat"]],
    "SHOW transaction_read_only": [["on"]],
    "EXPLAIN (COSTS off) SELECT 1": [["Result"]],
}


async def test_values_arrive_exactly_whatever_the_servers_settings(postgres, mount):
    url = postgres.create(TYPES, "styled")
    for setting in ("DateStyle = German", "IntervalStyle = sql_standard", "bytea_output = escape"):
        postgres.run(url, f"ALTER DATABASE styled SET {setting}")
    async with mount(url=url) as db:
        assert {value: (await db.rows(f"SELECT {value}"))[0][0] for value in VALUES} == VALUES


async def test_sql_runs_as_written(postgres, mount):
    async with mount(url=postgres.url("postgres")) as db:
        for params in (None, {"unused": 1}):
            assert {sql: await db.rows(sql, params) for sql in AS_WRITTEN} == AS_WRITTEN
        empty = await db.query("SELECT 1 AS id, 2 AS id WHERE false")
        assert (empty["columns"], empty["rows"]) == (["id", "id"], [])


async def test_params_are_bound_by_name(postgres, mount):
    params = {"n": 2, "s": "'; --", "day": "2024-01-01", "ids": [1, None], "doc": [{"a": 1}], "no": None}
    sql = """SELECT :n + :n, :s, :day::date + 1, 1 = ANY(:ids), :doc::jsonb, :no::int, ':n',
             (ARRAY[7, 8])[n:n] FROM (SELECT 1 AS n) t"""
    async with mount(url=postgres.url("postgres")) as db:
        assert await db.rows(sql, params) == [[4, "'; --", "2024-01-02", True, [{"a": 1}], None, ":n", [7]]]
        assert ":other" in await db.error("SELECT :other", params)
        assert "params" in await db.error("SELECT :n")
        assert ":name" in await db.error("SELECT $1::int")
        assert "::text" in await db.error("SELECT :no IS NULL", params)
        assert "NUL" in await db.error("SELECT :s", {"s": "a\0b"})


async def test_text_that_is_not_utf8_arrives(postgres, mount):
    for encoding, expected in (("LATIN1", "año"), ("SQL_ASCII", r"a\xf1o")):
        url = postgres.create("CREATE TABLE t AS SELECT 'a' || chr(241) || 'o' AS s", encoding=encoding)
        async with mount(url=url) as db:
            assert await db.rows("SELECT s, 'ñ' FROM t") == [[expected, "ñ"]]


@given(st.lists(st.none() | st.text()))
def test_an_array_of_any_text_reads_back(items):
    texts = Type(25, ",")
    assert texts.load(texts.dump(items).encode()) == items
