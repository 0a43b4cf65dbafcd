"""A mount that has had real staff fails when its store is lost, and never goes back to the sample."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from regleta import MountContext, RegletaError
from regleta_personnel import plugin
from regleta_personnel.domain.editing import Author
from regleta_personnel.settings import Settings
from tests.plugins.personnel.calling import CONFIG, found, refusal

STAFF = "id,name\n1,Ada Finch\n"
AUTHOR = Author("hr", datetime(2024, 5, 1, tzinfo=UTC))


class Memory(dict):
    read, write = dict.get, dict.__setitem__


@pytest.fixture
def start(data_dir, tmp_path):
    """`start(url)` gives the mount's context in a new process of one gateway."""
    memory, contexts = Memory(), []

    def context(url=None):
        settings = Settings(database_url=url)
        contexts.append(MountContext("personnel", settings, data_dir, tmp_path, list, _memory=memory))
        return contexts[-1]

    yield context
    for each in contexts:
        plugin._local_staff(each).disconnect()


async def assert_lost(context):
    with pytest.raises(RegletaError, match=r"missing or empty\. Restore it .* regleta personnel import FILE"):
        await plugin.regleta_health(context)()
    assert not plugin.regleta_is_sample(context)


def delete_rows(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("DELETE FROM employees")


def truncate(file):
    file.write_bytes(b"")
    os.utime(file.with_name("personnel.db-lock"), (0, 0))


async def test_the_gateway_remembers_when_the_mounts_whole_folder_is_gone(connect, run_import, data_dir):
    run_import(STAFF)
    async with connect(CONFIG, "bot") as bot:
        assert await found(bot) == ["1"]
        shutil.rmtree(data_dir)
        assert "missing or empty" in await refusal(bot, "search_employees")
    async with connect(CONFIG, "bot") as bot:
        assert "missing or empty" in await refusal(bot, "search_employees")
        assert list(data_dir.iterdir()) == []
        run_import(STAFF)
        assert await found(bot) == ["1"]


@pytest.mark.parametrize(
    ("lose", "was_served"), [(os.remove, False), (truncate, False), (truncate, True), (delete_rows, True)]
)
async def test_a_lost_file_fails_the_mount(start, run_import, data_dir, lose, was_served):
    run_import(STAFF)
    if was_served:
        await plugin.regleta_health(start())()
        (data_dir / "personnel.db-lock").touch()
    lose(data_dir / "personnel.db")
    await assert_lost(start())
    (data_dir / "personnel.db-lock").unlink()
    await assert_lost(start())


async def test_a_store_that_was_never_filled_is_not_lost(start, run_import):
    run_import(STAFF, "--dry-run")
    await plugin.regleta_health(start())()
    assert plugin.regleta_is_sample(start())


async def test_a_named_store_that_has_vanished_is_not_made_afresh(start, url, request, tmp_path):
    running = start(url or "sqlite:///staff.db")
    await plugin._local_staff(running).store.create("1", {}, AUTHOR)
    if url:
        postgres = request.getfixturevalue("postgres")
        postgres.run(url, "DROP SCHEMA regleta_staff_personnel CASCADE")
    else:
        (tmp_path / "staff.db").unlink()
    await assert_lost(running)
    await assert_lost(start(url or "sqlite:///staff.db"))
    assert not (tmp_path / "staff.db").exists()
    assert not url or postgres.run(url, "SELECT to_regnamespace('regleta_staff_personnel')") == [(None,)]
