"""A collector that resumes with `after_id` gets each row once."""

import asyncio
import json
import random
import threading
import time
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import SecretStr

from regleta.admin import queries, retention
from regleta.admin.queries import Filter
from regleta.store import Store, audit, journal
from regleta.store.audit import Entry
from regleta.store.tables import now


@pytest.fixture(params=["sqlite", "postgresql"])
def open_store(request):
    url = None
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres"), f"export_{time.time_ns()}"
        server.run(server.url("postgres"), f"CREATE DATABASE {name}")
        url = SecretStr(server.url(name))
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(Store(Path("regleta.db"), url)))


async def collect(store, rows):
    """Adds what is new to `rows`."""
    async for lines in queries.audit_export(store, Filter(), rows[-1]["id"] if rows else 0):
        rows += map(json.loads, lines.decode().splitlines())
    return [row["name"] for row in rows]


def entry(name):
    return Entry.of_change("bot", "test", name)


async def test_no_row_is_missed_beside_writers_that_commit_slowly(open_store, monkeypatch):
    monkeypatch.setattr(queries, "_EXPORT_PAGE", 7)
    reader, rows = open_store(), []

    def add_slowly(connection, name, seconds):
        audit.add(connection, [entry(name)])
        time.sleep(seconds)

    async def write(store, writer):
        pause = random.Random(writer).choice
        for number in range(12):
            await store.append(add_slowly, f"{writer}.{number}", pause([0, 0, 0.04]))

    writing = asyncio.gather(*(write(open_store(), writer) for writer in range(3)))
    while not writing.done():
        await collect(reader, rows)
    await writing
    written = [f"{writer}.{number}" for writer in range(3) for number in range(12)]
    assert sorted(await collect(reader, rows)) == sorted(written)


@pytest.mark.parametrize("open_store", ["postgresql"], indirect=True)
async def test_an_export_waits_for_a_lower_id_and_holds_up_no_writer(open_store):
    slow, quick, rows = open_store(), open_store(), []
    added, commit = threading.Event(), threading.Event()

    def add_and_wait(connection):
        audit.add(connection, [entry("slow")])
        added.set()
        commit.wait(8)

    writing = asyncio.create_task(slow.append(add_and_wait))
    await asyncio.to_thread(added.wait, 8)
    await quick.append(audit.add, [entry("quick")])
    collecting = asyncio.create_task(collect(quick, rows))
    await asyncio.wait([collecting], timeout=0.3)
    await quick.append(audit.add, [entry("later")])
    commit.set()
    await asyncio.gather(writing, collecting)
    assert await collect(quick, rows) == ["slow", "quick", "later"]


async def test_an_id_is_not_given_again_after_retention(open_store):
    store, rows = open_store(), []
    for names in ("ab", "c", "d\u2028"):
        await store.write(audit.add, list(map(entry, names)))
        await collect(store, rows)
        assert await store.read(queries.audit_agents) == ["bot"]
        await store.write(retention.prune_audit, now() + timedelta(1))
    assert await collect(store, rows) == list("abcd\u2028")


async def test_older_rows_from_a_released_journal_come_after_those_collected(open_store):
    store, rows = open_store(), []
    await store.write(audit.add, [entry("newer")])
    await collect(store, rows)
    store.journal_folder.mkdir()
    (store.journal_folder / "dead.lock").touch()
    (store.journal_folder / "dead.0000000001.jsonl").write_text(
        '\n[null,0,null]\n[null,1,[5,"bot","tools/call","ended","m","ok",1.5,null,null]]'
        '\n[2,null,[6,"bot","tools/call","running","m","error",0,null,"{}"]]'
    )
    journal.recover(store, store.journal_folder, skip=set())
    assert await collect(store, rows) == ["newer", "ended", "running"]
    assert [row["reason"] for row in rows] == [None, None, audit.INTERRUPTED]
