import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect

from regleta.store import Store, migrations, tables


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request):
    if request.param == "sqlite":
        yield create_engine("sqlite://")
        return
    url = request.getfixturevalue("postgres").create()
    engine = create_engine("postgresql+psycopg:" + url.partition(":")[2])
    yield engine
    engine.dispose()


def differences(connection):
    context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
    return compare_metadata(context, tables.metadata)


@pytest.mark.parametrize("make", [lambda it: migrations.migrate(it, "head"), migrations.bring_up_to_date])
def test_the_migrations_and_a_first_start_make_the_tables(engine, make):
    with engine.begin() as connection:
        make(connection)
        assert migrations.is_current(connection)
        assert differences(connection) == []
        (index,) = (it for it in inspect(connection).get_indexes("regleta_audit") if "outcome" in it["name"])
        assert "'ok'" in str(index["dialect_options"][f"{engine.name}_where"])


def test_a_store_of_the_first_revision_opens_whole(store_file, in_store):
    store_file.parent.mkdir()
    with closing(sqlite3.connect(store_file)) as database:
        database.executescript(Path(__file__).with_name("store_0001.sql").read_text())
    names = [name for (name,) in in_store("SELECT name FROM sqlite_master WHERE type = 'table'")]
    columns = {
        name: ", ".join(f'"{it}"' for (it,) in in_store(f"SELECT name FROM pragma_table_info('{name}')"))
        for name in names
    }
    before = {name: in_store(f"SELECT {columns[name]} FROM {name}") for name in names}
    with closing(Store(store_file)) as store:
        assert store.read_now(differences) == []
    after = {name: in_store(f"SELECT {columns[name]} FROM {name}") for name in names}
    assert all(before.values())
    assert after == before | {tables.VERSION_TABLE: [(tables.REVISION,)]}


def test_processes_that_start_together_make_one_private_store(configure, regleta, store_file, in_store):
    configure("plugins = []")
    with ThreadPoolExecutor(4) as threads:
        done = list(threads.map(lambda _: regleta("keys", "create", "admin"), range(4)))
    assert [each.returncode for each in done] == [0] * 4, [each.stderr for each in done]
    assert in_store("SELECT count(*) FROM regleta_keys") == [(4,)]
    assert stat.S_IMODE(store_file.stat().st_mode) == 0o600


def test_a_newer_or_damaged_store_is_refused_and_left_alone(configure, regleta, store_file, in_store):
    configure("plugins = []")
    regleta("keys")
    in_store("UPDATE regleta_version SET version_num = '9999'")
    assert "from a newer Regleta" in regleta("keys").stderr
    store_file.write_text("Not a database. " * 100)
    assert "regleta.db" in regleta("serve", "--port", "0").stderr
    assert store_file.read_text() == "Not a database. " * 100
