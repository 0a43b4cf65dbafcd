"""The store's functions on PostgreSQL: as on SQLite, and beside other writers."""

import asyncio
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import SecretStr

from regleta.admin import queries, retention
from regleta.admin.queries import Filter, Paging
from regleta.calls import LOCAL
from regleta.cli.local import EVERY_ROW
from regleta.features import rates
from regleta.features.approvals import records as approvals
from regleta.features.pins import records as pins
from regleta.store import Store, StoreError, audit, keys
from regleta.store.audit import Entry
from regleta.store.journal import AuditLog
from regleta.store.tables import now

NAMES = ["a_b", "aXb", "A_B", "a%b", "a!b", "a\\b", "\xe9", "\xc9", "file:///x", "\\N", "a\t\r\n\\.\n"]


@pytest.fixture
def url(postgres):
    """Of a database that sorts and folds case as a language does, and is serializable by default."""
    name = f"store_{time.time_ns()}"
    server = postgres.url("postgres")
    postgres.run(server, f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    postgres.run(server, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    return postgres.url(name)


@pytest.fixture
def open_store(url):
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(Store(Path("unused"), SecretStr(url))))


@pytest.fixture
def both(open_store):
    """`both(work, ...)` gives what `work` does on SQLite, which must be what it does on PostgreSQL."""
    with closing(Store(Path("regleta.db"))) as file:
        server = open_store()

        def run(work, *arguments, **named):
            expected = file.write_now(work, *arguments, **named)
            assert server.write_now(work, *arguments, **named) == expected
            return expected

        yield run


def entries(seed, count):
    choose, began = random.Random(seed).choice, time.time_ns() // 1000
    return [
        Entry(
            began - choose([0, 1, 70, 4000, 200_000]) * 10**6,
            choose("abcdeABCDE"),
            "tools/call",
            choose(NAMES),
            choose(["one", "two", None]),
            choose(["ok", "ok", "error", "denied"]),
            choose([0, 0.25, 3, 4096.5]),
            arguments=choose([None, '{"a": 1}']),
        )
        for _ in range(count)
    ]


def test_the_audit_is_filtered_paged_charted_and_pruned_alike(both, monkeypatch):
    moment = time.time()
    monkeypatch.setattr(time, "time", lambda: moment)
    # Ten agents with as many calls each, so that their names decide which eight are charted.
    rows = [entry._replace(agent=agent) for entry in entries(1, 120) for agent in "abcdeABCDE"]
    both(audit.add, rows)
    globs = [Filter(name=name) for name in (*NAMES, "a_*", "*%*", "*!*", "*\\*", "\xe9*", "FILE:*")]
    with closing(sqlite3.connect(":memory:")) as sqlite:
        # Built with ICU, as conda-forge's is, SQLite ignores the case of other letters than A to Z too.
        if sqlite.execute("SELECT sqlite_compileoption_used('ENABLE_ICU')").fetchone()[0]:
            globs = [it for it in globs if it.name.isascii()]
    others = [
        Filter(agent="a", mount="one"),
        Filter(outcomes=["error"]),
        Filter(since=now() - timedelta(hours=1)),
    ]
    for wanted in globs + others:
        assert both(queries.audit_page, wanted, Paging(20))[0], wanted
    for oldest_first in (True, False):
        lines, cursor = both(queries.audit_lines, Filter(), Paging(700, None, oldest_first))
        rest, end = both(queries.audit_lines, Filter(), Paging(EVERY_ROW, cursor, oldest_first))
        assert (len(set((lines + rest).splitlines())), end) == (1200, None)
    for span in ("15m", "6h", "24h", "30d"):
        for by in ("agent", "mount"):
            assert sum(both(queries.activity_over, span, by).total.calls)
    for prune in (retention.prune_audit, retention.prune_activity):
        both(prune, now() - timedelta(days=1))
    left = len(both(queries.audit_page, Filter(), Paging(EVERY_ROW))[0])
    assert 0 < left == sum(both(queries.activity_over, "30d", "agent").total.calls) < 1200


def test_keys_approvals_and_pins_go_through_their_lives_alike(both):
    def lives(connection):
        for number, life in enumerate([None, now() - timedelta(1), now() + timedelta(1)]):
            keys.add(connection, f"digest{number}", keys.Holder(f"a{number}", "bot", life), None, "admin")
        keys.revoke(connection, "a2")
        first, cursor = queries.key_page(connection, Paging(2))
        states = [key.state for key in first + queries.key_page(connection, Paging(2, cursor))[0]]

        call = {"method": "tools/call", "name": "pay", "mount": "till", "arguments": {"sum": 2**70}}
        asked = approvals.ask(connection, ["print"], "bot", lambda: call, timedelta(1), LOCAL, "process")
        approvals.decide(connection, asked, "admin", timedelta(1), approve=True)
        taken = [approvals.take(connection, asked.id)[1] for _ in range(2)]
        retention.prune_approvals(connection, now())
        left, _ = approvals.page(connection, Paging(EVERY_ROW), "all")

        for tools in ({}, {name: pins.Sighting(name, {"name": name}, name) for name in NAMES}):
            pins.record(connection, "till", tools, withdraw=True)
        pins.accept(connection, ["till"], "a_b", None)
        withheld = [replace(pin, seen_at=None) for pin in pins.withheld(connection, ["till"])]
        return states, list(keys.holders(connection)), asked.arguments, taken, left, len(withheld), withheld

    expected = (
        ["revoked", "expired", "active"],
        ["digest0"],
        {"sum": 2**70},
        [True, False],
        [],
        len(NAMES) - 1,
    )
    assert both(lives)[:-1] == expected


def test_stores_that_open_together_migrate_once_and_write_side_by_side(open_store, postgres, url):
    def work(seed):
        store = open_store()
        for batch in range(5):
            asyncio.run(store.append(audit.add_once, str(seed), batch, entries(seed + batch, 60)))
            store.write_now(rates.add_usage, str(seed), [rates.Spent("bot", 0, 1, time.time() + 600)])

    seen, last = [], 0
    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(work, seed) for seed in range(4)]
        reader, finished = open_store(), False
        while not finished:
            finished = all(writer.done() for writer in writers)
            spent, last = reader.read_now(rates.usage_of_others, "reader", last)
            seen += spent
        for writer in writers:
            writer.result()
    assert (len(seen), sum(reader.read_now(queries.activity_over, "30d", "agent").total.calls)) == (20, 1200)
    assert postgres.run(url, "SELECT count(*) FROM regleta_version") == [(1,)]


async def test_the_audit_does_not_wait_for_other_writers_nor_choke_on_text(open_store):
    store, odd = open_store(), Entry.of_change("a\x00", "reload", "b\ud800", "c\x00")
    with open_store()._backend.transaction("write"):
        await store.append(audit.add_once, "writer", 0, [odd])
    ((row,), _) = await store.read(queries.audit_page, Filter(), Paging(9))
    assert (row.agent, row.name, row.detail) == ("a\ufffd", "b\ufffd", "c\ufffd")


async def test_a_batch_whose_commit_was_not_acknowledged_is_written_once(open_store, monkeypatch):
    store = open_store()
    log, append = AuditLog(store), store.append

    async def unacknowledged(*arguments):
        await append(*arguments)
        raise StoreError("the connection was lost")

    for attempt, seed in ((unacknowledged, 1), (unacknowledged, 2), (append, 3)):
        monkeypatch.setattr(store, "append", attempt)
        for entry in entries(seed, 10):
            log.add(entry)
        await asyncio.gather(log.save(), return_exceptions=True)
    rows, _ = await store.read(queries.audit_page, Filter(), Paging(99))
    charted = await store.read(queries.activity_over, "30d", "agent")
    assert (len(log), len(rows), sum(charted.total.calls)) == (0, 30, 30)


def test_connections_that_the_server_has_closed_are_replaced_unnoticed(open_store, postgres, url):
    store = open_store()
    ours = "application_name = 'regleta' AND datname = current_database()"
    assert postgres.run(url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {ours}")
    assert store.read_now(keys.holders) is None
