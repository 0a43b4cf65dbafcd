"""SQL runs as written, and its values arrive as they were."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta_sql.domain.results import as_json, exact


async def test_columns_that_share_a_name_both_survive(mount, database):
    async with mount(url=database()) as db:
        answer = await db.query("SELECT 1 AS id, 2 AS id")
    assert answer == {"columns": ["id", "id"], "rows": [[1, 2]], "truncated": False}


async def test_an_empty_answer_still_names_its_columns(mount, database):
    async with mount(url=database()) as db:
        answer = await db.query("SELECT * FROM notes WHERE id = 9")
    assert answer == {"columns": ["id", "body"], "rows": [], "truncated": False}


async def test_values_are_exact(mount):
    expected = {
        "9007199254740992": 9007199254740992,
        "9007199254740993": "9007199254740993",
        "-9223372036854775808": "-9223372036854775808",
        "0.1 + 0.2": 0.30000000000000004,
        "1e999": "Infinity",
        "-1e999": "-Infinity",
        "NULL": None,
        "x'00ff10'": "AP8Q",
        "'ñ 中 ' || char(0, 10)": "ñ 中 \0\n",
        "CAST(x'6361f161' AS TEXT)": "ca\\xf1a",
        "datetime('2024-02-29 13:00')": "2024-02-29 13:00:00",
    }
    async with mount() as db:
        assert await db.rows(f"SELECT {', '.join(expected)}") == [list(expected.values())]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("1.10"), "1.10"),
        (Decimal("1E-10"), "0.0000000001"),
        (Decimal("NaN"), "NaN"),
        ({"a": [2**60, memoryview(b"\0"), True]}, {"a": ["1152921504606846976", "AA==", True]}),
    ],
)
def test_the_types_of_other_drivers_have_one_form(value, expected):
    assert exact(value) == expected


@given(st.integers() | st.floats(allow_nan=False))
def test_a_reader_that_has_only_doubles_recovers_every_number(number):
    def no_constant(name):
        raise AssertionError(f"{name} is not JSON")

    read = json.loads(as_json(exact(number)), parse_int=float, parse_constant=no_constant)
    assert type(number)(read) == number


async def test_punctuation_and_keywords_in_text_are_left_alone(mount, database):
    expected = {
        "SELECT 'a;b'": "a;b",
        "SELECT body FROM notes WHERE body LIKE '%w%'": "two",
        "SELECT ':name ? %s'": ":name ? %s",
        "SELECT 'DROP TABLE notes'": "DROP TABLE notes",
        "-- DELETE; all\nselect /* ; */ replace('ab', 'b', 'c'); -- done": "ac",
        "WITH last AS (SELECT max(id) FROM notes) SELECT * FROM last;": 3,
        "VALUES (7 % 4)": 3,
    }
    async with mount(url=database()) as db:
        for sql, value in expected.items():
            assert await db.rows(sql) == [[value]]


async def test_params_are_bound_as_values(mount, database):
    params = {"text": "'); DROP TABLE notes; --", "yes": True, "nothing": None, "real": 1.5, "big": 2**63 - 1}
    async with mount(url=database()) as db:
        rows = await db.rows("SELECT :text, :yes, :nothing, :real, :big", params)
        assert rows == [[params["text"], 1, None, 1.5, "9223372036854775807"]]
        among = "SELECT body FROM notes WHERE id IN (SELECT value FROM json_each(:ids))"
        assert await db.rows(among, {"ids": "[1, 3]"}) == [["one"], ["three"]]


async def test_a_mistake_is_answered_with_its_cause(mount, database):
    mistakes = [
        ("SELEC 1", None, 'near "SELEC": syntax error'),
        ("SELECT * FROM nots", None, "There is no table 'nots'. The nearest: notes."),
        ("SELECT bdy FROM notes", None, "There is no column 'bdy'. The nearest: notes.body."),
        ("SELECT n.Bodies FROM main.notes n", None, "'n.Bodies'. The nearest: notes.body."),
        ("SELECT zzz FROM notes", None, "tables have: notes.id, notes.body."),
        ("SELECT * FROM zzz", None, "The tables: notes."),
        ("SELECT 1; SELECT 2", None, "one statement at a time"),
        ("", None, "no statement"),
        ("-- nothing", None, "no statement"),
        ("SELECT 1\0", None, "null character"),
        ("SELECT :id", None, "give its value in params"),
        ("SELECT ?", {"1": 1}, "Write each placeholder as :name"),
        ("SELECT :ids", {"ids": [1]}, "json_each"),
        ("SELECT :id", {"id": 2**63}, "Send it as a string"),
        ("SELECT zeroblob(100000000)", None, "64,000,000 bytes"),
        ("SELECT '" + "x" * 5000, None, "unrecognized token"),
    ]
    async with mount(url=database()) as db:
        for sql, params, cause in mistakes:
            message = await db.error(sql, params)
            assert cause in message
            assert len(message) < 400
        assert await db.rows("SELECT count(*) FROM notes") == [[3]]


async def test_chinook_gives_the_rows_that_the_driver_gives(mount, data):
    path = data / "sql/chinook/Chinook_Sqlite.sqlite"
    async with mount(url=path, max_rows=10_000) as db:
        tables = await db.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        assert len(tables) == 11
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as driver:
            for (table,) in tables:
                sql = f"SELECT * FROM {table}"
                assert await db.rows(sql) == [list(row) for row in driver.execute(sql)]
