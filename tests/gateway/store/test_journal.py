"""Every call that began has its row after a restart, once."""

import asyncio
import json
import random
import resource
import sqlite3
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx2
import pytest
from pydantic import SecretStr

from regleta.admin import queries, retention
from regleta.admin.queries import Filter, Paging
from regleta.store import Store, StoreError, audit, journal
from regleta.store import journal as audit_log
from regleta.store.audit import INTERRUPTED, Entry
from regleta.store.journal import AuditLog, CannotAudit
from regleta.store.tables import microseconds, now
from tests.support.postgres import throwaway_postgres
from tests.support.processes import eventually

CONFIG = 'admin_key = "the-admin-key"\naudit_arguments = ["probe"]\n'
KEY = "the-admin-key"


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "regleta.db")) as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def any_store(request, tmp_path):
    if request.param == "sqlite":
        yield request.getfixturevalue("store")
        return
    with (
        throwaway_postgres() as server,
        closing(Store(tmp_path / "db", SecretStr(server.create()))) as opened,
    ):
        yield opened


def entry(name, outcome="error"):
    return Entry(microseconds(now()), "bot", "tools/call", name, "till", outcome)


def run(log, name):
    begun = entry(name)
    log.add(begun._replace(outcome="ok"), log.begin(begun))


def stored(store):
    rows, _ = store.read_now(queries.audit_page, Filter(), Paging(10**6))
    return Counter((row.name, row.outcome) for row in rows)


def die(log):
    """The files stay as they are, and the lock is freed."""
    log._journal.close(keep=True)


def recover(store):
    journal.recover(store, store.journal_folder, skip=set())


@contextmanager
def files_cannot_grow_past(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_kill_loses_neither_unwritten_rows_nor_running_calls(serve, regleta, probe, store_file, tmp_path):
    killed, survivor = serve(probe + CONFIG), serve(None)
    killed.call("echo", {"value": "written"}, KEY)
    eventually(lambda: survivor.items("audit", KEY))
    with (
        closing(sqlite3.connect(store_file, isolation_level=None)) as holder,
        ThreadPoolExecutor() as threads,
    ):
        holder.execute("BEGIN IMMEDIATE")
        killed.call("echo", {"value": {"password": "hunter2", "text": KEY}}, KEY)
        threads.submit(killed.call, "wait", {"seconds": 60, "marker": "marker"}, KEY)
        eventually((tmp_path / "marker").exists)
        files = list((store_file.parent / "journal").iterdir())
        killed.process.kill()
        killed.process.wait(15)
        assert {stat.S_IMODE(it.stat().st_mode) for it in (*files, files[0].parent)} == {0o600, 0o700}
        written = b"".join(file.read_bytes() for file in files)
        assert (b"password" in written, b"hunter2" in written, KEY.encode() in written) == (
            True,
            False,
            False,
        )
    eventually(lambda: len(survivor.items("audit", KEY)) == 3)
    rows = map(json.loads, regleta("audit", "--jsonl").stdout.splitlines())
    assert [(row["outcome"], row["detail"], row["arguments"]) for row in rows] == [
        ("ok", None, {"value": "written"}),
        ("ok", None, {"value": {"password": "***", "text": "***"}}),
        ("error", INTERRUPTED, {"seconds": 60, "marker": "marker"}),
    ]


def test_a_kill_leaves_one_row_for_a_call_that_waits_or_has_waited_for_its_mount(serve, regleta, store_file):
    served = serve("plugins = []\nmounts.late = { command = 'sleep', args = ['60'] }")

    def journalled():
        return b"".join(file.read_bytes() for file in store_file.parent.glob("journal/*.jsonl"))

    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "late_given_up"}}
    with pytest.raises(httpx2.ReadTimeout):
        served.http.post(served.url, json=call, timeout=0.3)
    eventually(lambda: b"cancelled" in journalled())
    with ThreadPoolExecutor() as threads:
        threads.submit(served.call, "late_waiting")
        eventually(lambda: b"late_waiting" in journalled())
        served.process.kill()
        served.process.wait(15)
    rows = map(json.loads, regleta("audit", "--jsonl").stdout.splitlines())
    assert [(row["name"], row["mount"], row["outcome"], row["detail"]) for row in rows] == [
        ("late_given_up", "late", "cancelled", None),
        ("late_waiting", "late", "error", INTERRUPTED),
    ]


def test_a_stop_while_the_store_is_down_loses_no_row(serve, regleta, probe, store_file):
    served = serve(probe + CONFIG)
    away = store_file.rename(store_file.with_name("away"))
    served.call("echo", key=KEY)
    served.process.terminate()
    served.process.wait(15)
    away.rename(store_file)
    assert "for the next start: 1" in served.output
    assert [row["outcome"] for row in json.loads(regleta("audit", "--json").stdout)] == ["ok"]
    assert not list((store_file.parent / "journal").iterdir())


async def test_whatever_fails_and_whenever_each_call_has_one_row(any_store, monkeypatch):
    store, chance, expected = any_store, random.Random(1), Counter()
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 600)
    for module in (audit, audit_log):
        monkeypatch.setattr(module, "ROWS_PER_TRANSACTION", 3)
    reliable = store.append_now

    def unreliable(*arguments):
        """It fails before its commit, or after it."""
        fate = chance.random()
        answer = reliable(*arguments) if fate > 0.15 else None
        if fate < 0.3:
            raise StoreError("the connection was lost")
        return answer

    monkeypatch.setattr(store, "append_now", unreliable)
    for life in range(12):
        log, running = AuditLog(store), {}
        for step in range(chance.randrange(80)):
            if (action := chance.random()) < 0.45:
                begun = entry(f"{life}.{step}")
                running[log.begin(begun)] = begun
            elif action < 0.85 and running:
                begun = running.pop(call := chance.choice(list(running)))
                log.add(begun._replace(outcome="ok"), call)
                expected[begun.name, "ok"] += 1
            else:
                with suppress(StoreError):
                    await log.save()
        begun = entry(f"{life}.last")
        running[log.begin(begun)] = begun
        expected.update((begun.name, "error") for begun in running.values())
        die(log)
    monkeypatch.setattr(store, "append_now", reliable)
    files = {file: file.read_bytes() for file in store.journal_folder.iterdir()}
    await asyncio.gather(*(asyncio.to_thread(recover, store) for _ in range(3)))
    # As if that recovery had crashed between its last commit and deleting the files.
    for file, content in files.items():
        file.write_bytes(content)
    recover(store)
    assert stored(store) == expected
    assert not list(store.journal_folder.iterdir())


async def test_a_live_journal_is_left_alone_and_stays_small(store, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 2000)
    log = AuditLog(store)
    log.begin(entry("long"))
    for number in range(300):
        run(log, str(number))
        if number % 10 == 9:
            await log.save()
            recover(store)
            assert sum(file.stat().st_size for file in store.journal_folder.iterdir()) < 5000
    assert ("long", "error") not in stored(store)
    log.close()
    recover(store)
    assert (stored(store).total(), stored(store)["long", "error"]) == (301, 1)


@pytest.mark.parametrize("cut", [1, 30])
def test_a_torn_last_record_costs_only_itself(store, cut):
    log = AuditLog(store)
    for name in ("whole", "torn"):
        run(log, name)
    die(log)
    (file,) = store.journal_folder.glob("*.jsonl")
    file.write_bytes(file.read_bytes().rstrip(b"\0")[:-cut] + bytes(100))
    recover(store)
    assert stored(store) == {("whole", "ok"): 1, ("torn", "error"): 1}


@pytest.mark.parametrize("saves", [True, False])
async def test_a_full_disk_refuses_calls_until_there_is_room(store, saves):
    log, flying = AuditLog(store), entry("flying")
    call = log.begin(flying)
    (file,) = store.journal_folder.glob("*.jsonl")
    with files_cannot_grow_past(len(file.read_bytes().rstrip(b"\0")) + 10):
        with pytest.raises(CannotAudit):
            log.begin(entry("refused"))
        log.add(flying._replace(outcome="ok"), call)
    assert "cannot be written" in log.problem
    log.begin(entry("later"))
    if saves:
        await log.save()
        assert log.problem is None
    die(log)
    recover(store)
    assert stored(store) == {("flying", "ok" if saves else "error"): 1, ("later", "error"): 1}


async def test_an_end_that_reached_only_the_store_is_not_written_again(store):
    log = AuditLog(store)
    ended, cut_off = entry("ended"), entry("cut off")
    call, _ = log.begin(ended), log.begin(cut_off)
    (file,) = store.journal_folder.glob("*.jsonl")
    before_the_power_cut = file.read_bytes()
    log.add(ended._replace(outcome="ok"), call)
    await log.save()
    die(log)
    file.write_bytes(before_the_power_cut)
    recover(store)
    assert stored(store) == {("ended", "ok"): 1, ("cut off", "error"): 1}


async def test_a_journal_that_turns_up_months_later_adds_no_row_twice(store):
    log = AuditLog(store)
    run(log, "old")
    await log.save()
    die(log)
    for table in ("regleta_audit", "regleta_audit_writers"):
        aged = f"UPDATE {table} SET time = time - {60 * 86_400 * 10**6}"
        store.write_now(lambda connection, sql: connection.exec_driver_sql(sql), aged)
    store.write_now(retention.forget_writers)
    recover(store)
    assert stored(store) == {("old", "ok"): 1}
