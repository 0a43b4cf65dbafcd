"""Values, out and as parameters, against the same literal and psql."""

import json
import subprocess

import pytest

from regleta_sql.adapters.urls import open_database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits
from regleta_sql.domain.schema import Hidden

AS_LITERALS = {
    "round(2.50 * {}, 2)": [0.21],
    "{} + 0.2": [0.1, 1e-7, 1e22],
    "7 / {}": [2, 2.0],
    "{} - 1": [-(2**63) + 1, 2**53 + 2],
}
POSTGRES_TYPES = {
    "date": ["0044-03-15 BC", "0001-01-01 BC", "12345-01-01", "infinity"],
    "timestamptz": ["0044-03-15 10:00:00.5+02 BC", "2024-02-29 10:00-03:30"],
    "date[]": ['{"0044-03-15 BC",NULL}'],
    "interval": ["1 mon -1 sec", "-1 year 0.000001 sec"],
    "int8": ["-9223372036854775808"],
    "numeric": ["1e-30", "NaN", "1.50"],
    "float4": ["1234567", "-Infinity"],
    "float8": ["5e-324", "0.30000000000000004"],
    "money": ["-1234.5"],
    "varbit": ["0101"],
    "int4range": ["[1,5]"],
    "jsonb[]": ['{"[1]","[2]"}'],
}


async def answers(url, folder, calls):
    opened = open_database(url, folder, Hidden(), writable=False)
    try:
        return [(await opened.query(sql, params, Limits(1, 10))).rows[0][0] for sql, params in calls]
    finally:
        await opened.close()


def printed(command, statements):
    return subprocess.check_output(command, input=";\n".join(statements) + ";", text=True).splitlines()


async def test_a_number_in_params_gives_what_its_literal_gives_psql(postgres, tmp_path):
    url = postgres.url("postgres")
    cases = [(f"SELECT {sql}", value) for sql, values in AS_LITERALS.items() for value in values]
    literals = [sql.format(json.dumps(value)) for sql, value in cases]
    bound = await answers(url, tmp_path, [(sql.format(":v"), {"v": value}) for sql, value in cases])
    assert bound == await answers(url, tmp_path, [(sql, {}) for sql in literals])
    assert [str(value) for value in bound] == printed([postgres.programs / "psql", "-XAt", url], literals)


async def test_a_value_sent_back_is_the_one_that_psql_shows(postgres, tmp_path):
    url = postgres.url("postgres")
    cases = [(kind, f"SELECT '{text}'::{kind}") for kind, texts in POSTGRES_TYPES.items() for text in texts]
    values = await answers(url, tmp_path, [(sql, {}) for _, sql in cases])
    calls = [(f"SELECT :v::{kind}::text", {"v": v}) for (kind, _), v in zip(cases, values, strict=True)]
    shown = printed([postgres.programs / "psql", "-XAt", url], [sql for _, sql in cases])
    assert await answers(url, tmp_path, calls) == shown


async def test_base64_is_not_taken_for_the_bytes_of_its_letters(postgres, tmp_path):
    url = postgres.url("postgres")
    with pytest.raises(SqlError, match="decode"):
        await answers(url, tmp_path, [(r"SELECT '\x00ff'::bytea = :v", {"v": "AP8="})])
    calls = [("SELECT decode(:v, 'base64')", {"v": "AP8="}), ("SELECT :v::bytea", {"v": r"\x00ff"})]
    assert await answers(url, tmp_path, calls) == ["AP8=", "AP8="]


async def test_sqlite_does_not_take_nan_for_null(database, tmp_path):
    with pytest.raises(SqlError, match="NaN"):
        await answers(str(database()), tmp_path, [("SELECT :v", {"v": float("nan")})])
