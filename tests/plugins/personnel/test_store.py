"""The SQLite store: its migration, its sharing, and its search."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date

import anyio
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from regleta import RegletaError
from regleta_personnel.adapters.sample import sample_staff
from regleta_personnel.adapters.store.schema import metadata
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Search

SAMPLE = sample_staff("personnel")
OPEN_ON_CUE = """
import alembic.command, pathlib, sys
from regleta_personnel.adapters.local import LocalStaff
store = LocalStaff("personnel", pathlib.Path(sys.argv[1])).store
input("ready\\n")
print(store.is_empty())
"""


def test_the_migrations_build_the_schema_in_wal(store):
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_processes_that_start_together_all_open_a_new_store(data_dir):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", OPEN_ON_CUE, data_dir], **pipes) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate(timeout=60)[0] for process in processes] == ["True\n"] * 3


def test_a_store_from_a_newer_release_is_left_alone(run_import, data_dir):
    run_import("id,name\n1,Ana\n")
    with closing(sqlite3.connect(data_dir / "personnel.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RegletaError, match="from a newer Regleta"):
        run_import("id,name\n2,Li\n")


def test_a_damaged_store_is_named(run_import, data_dir):
    (data_dir / "personnel.db").write_text("not a database" * 20)
    with pytest.raises(RegletaError, match=r"personnel\.db, cannot be used"):
        run_import("id,name\n1,Ana\n")


async def test_readers_neither_wait_for_an_import_nor_see_half_of_it(run_import, store):
    run_import("id,name\n1,Ana\n")
    with store.importing() as transaction:
        transaction.save([], [Employee("1", "Changed")], {"id": "id"})
        assert (await store.get("1")).name == "Ana"
    assert (await store.get("1")).name == "Changed"


@pytest.fixture
def stored_sample(store):
    with store.importing() as transaction:
        transaction.save(SAMPLE.people, [], {"id": "id"})
    return store


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.builds(
        Search,
        today=st.dates(date(2024, 4, 29), date(2024, 5, 2)),
        query=st.lists(st.sampled_from(["1", "a", "ma", "SALES", "lø", "perm", "%", "o'r"]), max_size=2).map(
            " ".join
        ),
        department=st.sampled_from([None, None, "sáles", "Eng"]),
        status=st.sampled_from([None, "active", "inactive"]),
        sensitive=st.booleans(),
        offset=st.sampled_from([0, 0, 2, 20]),
        limit=st.integers(1, 13),
    )
)
def test_the_store_searches_as_the_domain_does(stored_sample, search):
    assert anyio.run(stored_sample.search, search) == anyio.run(SAMPLE.search, search)
