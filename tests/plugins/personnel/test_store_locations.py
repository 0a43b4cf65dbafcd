"""Where `database_url` puts the store, what it shares that place with, and how it fails."""

import logging
import os
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from datetime import UTC, datetime

import pytest

from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import PersonnelError
from tests.support.postgres import throwaway_postgres

AUTHOR = Author("hr", datetime(2024, 5, 1, tzinfo=UTC))
THEIR_TABLES = """
    CREATE TABLE employees (badge text); INSERT INTO employees VALUES ('theirs');
    CREATE TABLE alembic_version (version_num text); INSERT INTO alembic_version VALUES ('0002');
"""
SERVE_THE_SAMPLE = """
import anyio, pathlib, sys
from regleta_personnel.adapters.local import LocalStaff
staff = LocalStaff("personnel", pathlib.Path(sys.argv[1]))
anyio.run(staff.repository), anyio.run(staff.close)
assert "sqlalchemy" not in sys.modules
"""


@pytest.fixture(scope="module")
def postgres():
    with throwaway_postgres() as server:
        yield server


@pytest.fixture
async def open_staff(data_dir, tmp_path):
    opened = []

    def open_(url, mount="personnel"):
        opened.append(LocalStaff(mount, data_dir, url, base_dir=tmp_path))
        return opened[-1]

    yield open_
    for staff in opened:
        await staff.close()


async def failure(attempt):
    """Everything that a log of the error would show, but the source code."""
    with pytest.raises(PersonnelError) as raised:
        await attempt
    lines = "".join(traceback.format_exception(raised.value)).splitlines()
    return "\n".join(line for line in lines if not line.startswith("  "))


def test_the_sample_loads_no_sqlalchemy_and_makes_no_file(data_dir):
    subprocess.run([sys.executable, "-c", SERVE_THE_SAMPLE, data_dir], check=True)
    assert list(data_dir.iterdir()) == []


async def test_a_sqlite_url_names_a_file_beside_the_config(open_staff, tmp_path):
    staff = open_staff("sqlite:///staff.db", "north")
    assert (await staff.repository()).notice.endswith("import FILE --mount north")
    assert (
        staff.location == open_staff(f"sqlite:///{tmp_path}/staff.db").location == str(tmp_path / "staff.db")
    )
    with closing(sqlite3.connect(staff.location)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
async def test_a_new_sqlite_file_is_private_and_touches_no_namesake(open_staff, tmp_path):
    (tmp_path / "staff.lock").write_text("Another program's")
    await open_staff("sqlite:///staff.db").check()
    assert (tmp_path / "staff.db").stat().st_mode & 0o777 == 0o600


async def test_a_sqlite_file_of_something_else_is_left_alone(open_staff, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript(THEIR_TABLES)
    before = (tmp_path / "app.db").read_bytes()
    assert "holds other tables" in await failure(open_staff("sqlite:///app.db").check())
    assert (tmp_path / "app.db").read_bytes() == before


async def test_a_damaged_store_is_named(open_staff, data_dir):
    (data_dir / "personnel.db").write_text("not a database" * 20)
    assert "personnel.db, cannot be used" in await failure(open_staff(None).check())


@pytest.mark.parametrize(
    "url",
    [
        "mysql://hr:s3cret@/hr",
        "hr:s3cret",
        "sqlite://s3cret",
        "sqlite:///:memory:",
        "postgres://hr:a@s3cret/b@/hr",
        "postgres://hr:12/s3cret@/hr",
        "postgres://hr:s3cret%zz@/hr",
        "postgres://hr:s3cret@/hr?colour=red",
    ],
)
def test_a_url_that_cannot_be_used_is_explained_and_not_repeated(data_dir, url):
    with pytest.raises(PersonnelError, match=r"database_url .*postgresql://user") as raised:
        _ = LocalStaff("personnel", data_dir, url).store
    assert "s3cret" not in str(raised.value)


async def test_a_missing_driver_names_the_extra(open_staff, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "regleta_personnel.adapters.store.postgres", raising=False)
    assert "regleta[postgres]" in await failure(open_staff(f"postgres:///hr?host={tmp_path}").check())


async def test_mounts_share_a_database_with_each_other_and_with_its_own_tables(postgres, open_staff):
    url = postgres.create(THEIR_TABLES)
    mounts = {"personnel": "postgres", "a" * 60 + "-1": "postgresql", "a" * 60 + "-2": "postgresql+psycopg"}
    stores = {
        mount: open_staff(url.replace("postgresql", scheme, 1), mount).store
        for mount, scheme in mounts.items()
    }
    with stores.pop("personnel").importing() as transaction:
        for mount, store in stores.items():
            await store.create(None, {"name": mount}, AUTHOR)
        assert transaction.employees() == {}
    for mount, store in stores.items():
        assert [(person.id, person.name) for person in store.everyone()] == [("1", mount)]
    assert postgres.run(url, "SELECT * FROM employees, alembic_version") == [("theirs", "0002")]
    assert postgres.run(url, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(2,)]


async def test_a_role_needs_only_its_schema_and_its_password_is_never_shown(postgres, open_staff):
    url = postgres.create("CREATE ROLE hr LOGIN PASSWORD 's3cret'", "limited")
    refused = await failure(open_staff(postgres.url("limited", "hr:s3cret-not")).check())
    assert "password authentication failed" in refused
    staff = open_staff(postgres.url("limited", "hr:s3cret"))
    denied = await failure(staff.check())
    assert "permission denied for database limited" in denied
    postgres.run(url, "CREATE SCHEMA regleta_staff_personnel AUTHORIZATION hr")
    await staff.check()
    assert staff.location.endswith("database limited, schema regleta_staff_personnel")
    assert "s3cret" not in refused + denied + staff.location + repr(staff.store)


async def test_a_database_that_cannot_hold_every_name_is_refused(postgres, open_staff):
    assert "needs a database in UTF8" in await failure(open_staff(postgres.create(encoding="LATIN1")).check())


async def test_a_row_that_the_server_refuses_is_in_no_error_or_log(postgres, open_staff, caplog):
    caplog.set_level(logging.DEBUG)
    url = postgres.create()
    store = open_staff(url).store
    await store.create("1", {}, AUTHOR)
    postgres.run(url, "ALTER TABLE regleta_staff_personnel.employees ADD CHECK (salary < 10)")
    shown = await failure(store.update("1", {"salary": 987654.0}, AUTHOR))
    assert "CheckViolation" in shown
    assert "987654" not in shown + caplog.text
    assert len(store.history("1", 9)) == 1


async def test_the_store_is_back_as_soon_as_the_server_is(postgres, open_staff):
    staff = open_staff(postgres.create())
    await staff.store.create("1", {}, AUTHOR)
    postgres.stop()
    postgres.start()
    assert list(await staff.store.get(["1"])) == ["1"]
    postgres.stop()
    try:
        assert "PostgreSQL cannot be used: connection" in await failure(staff.check())
    finally:
        postgres.start()
    assert (await staff.store.create(None, {}, AUTHOR)).id == "2"


async def test_a_gateway_starts_a_relative_path_beside_its_config(connect, tmp_path):
    config = '[mounts.personnel]\nplugin = "personnel"\nsettings = { database_url = "sqlite:///staff.db" }'
    async with connect(config) as client:
        assert not (await client.call_tool("personnel_create_employee", {"name": "Test Person"})).is_error
    with closing(sqlite3.connect(tmp_path / "staff.db")) as database:
        assert database.execute("SELECT name FROM employees").fetchall() == [("Test Person",)]


def test_check_names_a_database_that_cannot_be_used(regleta, configure, tmp_path):
    (tmp_path / "staff.db").write_text("Not a database, and long enough to have a header. " * 4)
    configure('[mounts.personnel]\nplugin = "personnel"\nsettings = { database_url = "sqlite:///staff.db" }')
    done = regleta("check")
    assert done.returncode == 1
    assert "staff.db, cannot be used" in done.stdout + done.stderr
