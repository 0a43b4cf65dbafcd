"""Stores that releases wrote open whole. For each release, add its dumps to `released/`."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, select

from regleta.auth.authentication import digest_of
from regleta.store import keys, tables
from tests.gateway.store.test_store import differences

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


@pytest.fixture(params=DUMPS, ids=lambda dump: dump.stem)
def released(request, store_file):
    """The dump's text, an engine on a store that holds it, and the variables that lead the gateway there."""
    script = request.param.read_text(encoding="utf-8")
    if request.param.stem.endswith("sqlite"):
        store_file.parent.mkdir()
        with closing(sqlite3.connect(store_file)) as database:
            database.executescript(script)
        engine, env = create_engine(f"sqlite:///{store_file}"), {}
    else:
        url = request.getfixturevalue("postgres").create(script)
        engine = create_engine("postgresql+psycopg:" + url.partition(":")[2])
        env = {"REGLETA_DATABASE_URL": url}
    yield script, engine, env
    engine.dispose()


def rows_of(engine, schema):
    with engine.connect() as connection:
        return {name: set(map(repr, connection.execute(select(it)))) for name, it in schema.tables.items()}


def test_processes_that_start_together_upgrade_a_released_store(released, configure, regleta):
    script, engine, env = released
    old_schema = MetaData()
    old_schema.reflect(engine, only=lambda name, _: name != tables.VERSION_TABLE)
    before = rows_of(engine, old_schema)
    assert all(before[it.name] for it in (tables.keys, tables.audit, tables.approvals, tables.pins))

    configure("plugins = []\nagents.bot.allow = []")
    with ThreadPoolExecutor(3) as threads:
        done = list(threads.map(lambda _: regleta("keys", env=env), range(3)))
    assert [(it.returncode, "bot" in it.stdout) for it in done] == [(0, True)] * 3, [it.stderr for it in done]

    after = rows_of(engine, old_schema)
    assert [name for name, rows in before.items() if not rows <= after[name]] == []
    key = re.search("The key of its agent `bot`: (.+)", script)[1]
    with engine.connect() as connection:
        assert differences(connection) == []
        assert keys.holders(connection)[digest_of(key)].agent == "bot"
        assert connection.scalars(
            select(tables.keys.c.agent).where(tables.keys.c.revoked_at.is_not(None))
        ).all() == ["admin"]
