"""Spider's development set: 1,034 questions with their SQL, on 20 databases."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest

from regleta_sql.adapters.sqlite.catalogue import read_tables
from regleta_sql.domain.schema import Hidden
from regleta_sql.domain.search import needed_tables


@pytest.fixture
def spider(data):
    """Each database's path, with its cases."""
    folder = data / "sql/spider-en"
    cases = [json.loads(line) for line in (folder / "dev.jsonl").read_text(encoding="utf-8").splitlines()]
    assert len(cases) == 1034
    names = sorted({case["db"] for case in cases})
    return {folder / f"db/{name}.sqlite": [case for case in cases if case["db"] == name] for name in names}


def driver_for(path):
    driver = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, cached_statements=0)
    driver.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")
    return closing(driver)


def tables_read(driver, sql):
    read = set()

    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            read.add(table.lower())
        return sqlite3.SQLITE_OK

    driver.set_authorizer(note)
    driver.execute(f"EXPLAIN {sql}").fetchall()
    return read


async def test_every_gold_query_gives_the_drivers_own_result(mount, spider):
    for path, cases in spider.items():
        async with mount(url=path, max_rows=100_000) as db:
            with driver_for(path) as driver:
                for case in cases:
                    cursor = driver.execute(case["sql"])
                    columns = [name for name, *_ in cursor.description]
                    expected = {"columns": columns, "rows": list(map(list, cursor)), "truncated": False}
                    sql = case["sql"]
                    # Spider's only use of double quotes is for text.
                    if '"' in sql:
                        assert "text takes single quotes" in await db.error(sql), case
                        sql = re.sub('"(.*?)"', lambda text: "'" + text[1].replace("'", "''") + "'", sql)
                    assert await db.query(sql) == expected, case


def test_ask_finds_the_gold_tables_among_those_of_all_the_databases(spider):
    # The databases share table names, so each becomes a schema, under a name that gives no hint.
    merged, questions = [], []
    for number, (path, cases) in enumerate(spider.items()):
        schema = "_" * (number + 1)
        with driver_for(path) as driver:
            for table in read_tables(driver, Hidden()):
                keys = tuple(replace(key, target_schema=schema) for key in table.foreign_keys)
                merged.append(replace(table, schema=schema, foreign_keys=keys))
            questions += [(case["question"], schema, tables_read(driver, case["sql"])) for case in cases]
    complete = 0
    for question, schema, gold in questions:
        given = {table.name.lower() for table in needed_tables(merged, question) if table.schema == schema}
        assert gold
        complete += gold <= given
    print(f"All the gold tables, among {len(merged)}, for {complete} of {len(questions)} questions")
    assert complete >= 0.9 * len(questions)
