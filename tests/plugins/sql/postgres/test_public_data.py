import json
from datetime import date, time

import psycopg
from psycopg.types.string import TextLoader

from regleta_sql.domain.results import exact


def spelt(value):
    return value.isoformat() if isinstance(value, date | time) else exact(value)


def drivers_result(connection, sql):
    cursor = connection.execute(sql)
    return [column.name for column in cursor.description], [list(map(spelt, row)) for row in cursor]


async def test_every_defog_gold_query_gives_the_drivers_own_result(postgres, mount, data):
    lines = (data / "sql/defog/postgres.jsonl").read_text(encoding="utf-8").splitlines()
    questions = [json.loads(line) for line in lines]
    compared = 0
    for script in sorted((data / "sql/defog/db-postgres").glob("*.sql")):
        url = postgres.create(script.read_text(encoding="utf-8"))
        # Python's timedelta has no months, so the server spells the intervals that are expected.
        with psycopg.connect(url, options="-c IntervalStyle=iso_8601") as connection:
            connection.adapters.register_loader("interval", TextLoader)
            async with mount(url=url, max_rows=10_000) as db:
                for sql in (question["sql"] for question in questions if question["db"] == script.stem):
                    answer = await db.query(sql)
                    assert (answer["columns"], answer["rows"]) == drivers_result(connection, sql), sql
                    compared += 1
    assert compared == 314


async def test_chinook(postgres, mount, data):
    script = (data / "sql/chinook/Chinook_PostgreSql.sql").read_text(encoding="utf-8")
    url = postgres.create(script.partition("\\c chinook;")[2])
    async with mount(url=url, max_rows=10_000) as db:
        schema = await db.schema()
        assert await db.rows("SELECT sum(total), min(invoice_date) FROM invoice") == [
            ["2328.60", "2021-01-01T00:00:00"]
        ]
        tables = await db.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert len(tables) == 11
        with psycopg.connect(url) as connection:
            for (table,) in tables:
                assert table in schema
                answer = await db.query(f"TABLE {table}")
                assert (answer["columns"], answer["rows"]) == drivers_result(connection, f"TABLE {table}")
