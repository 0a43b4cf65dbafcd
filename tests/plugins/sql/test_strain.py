"""One caller's large or slow statements take neither the gateway's memory nor the others' turns."""

import asyncio
import random
import subprocess
import sys
import tracemalloc
from collections import Counter

import anyio
import psutil

from regleta import Agent
from regleta.calls import Caller, acting_as
from regleta_sql.adapters.slots import Slots
from regleta_sql.adapters.urls import open_database
from regleta_sql.domain.results import Limits
from regleta_sql.domain.schema import Hidden
from tests.plugins.sql.test_limits import COUNTING, ENDLESS, is_locked, until

NOTES = "CREATE TABLE notes (id INT); INSERT INTO notes VALUES (1)"


def agent(name):
    return acting_as(Caller(Agent(name)))


async def test_one_agents_slow_queries_hold_up_nobody_else(build, tmp_path):
    url = build(NOTES)
    slow = {"/": ENDLESS, "p": "SELECT pg_sleep(60)", "m": "SELECT SLEEP(60)"}[url[0]]
    database, limits = open_database(url, tmp_path, Hidden(), writable=False), Limits(1, 60)
    async with anyio.create_task_group() as calls:
        with agent("greedy"):
            for _ in range(64):
                calls.start_soon(database.query, slow, None, limits)
        await anyio.sleep(0.2)
        with agent("modest"), anyio.fail_after(30):
            assert (await database.query("SELECT 1", None, limits)).rows == [[1]]
        with agent("greedy"), anyio.fail_after(30):
            await database.ping()
            assert (await database.schema()).tables
        calls.cancel_scope.cancel()
    await database.close()


async def test_slots_are_never_exceeded_or_lost():
    chance, slots, running = random.Random(1), Slots(8), Counter()

    async def call(name, steps):
        with agent(name):
            async with slots.held():
                running[name] += 1
                try:
                    assert running[name] <= 4
                    assert running.total() <= 8
                    for _ in range(steps):
                        await asyncio.sleep(0)
                finally:
                    running[name] -= 1

    tasks = [asyncio.create_task(call(chance.choice("aaaabbcdef"), chance.randrange(9))) for _ in range(300)]
    for task in chance.sample(tasks, 150):
        await asyncio.sleep(0)
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    last = [asyncio.create_task(call("a", 50)) for _ in range(5)]
    for _ in range(10):
        await asyncio.sleep(0)
    assert running["a"] == 4
    await asyncio.gather(*last)


async def test_a_huge_row_never_enters_the_gateway(mount, build):
    url = build(NOTES)
    value = "zeroblob({})" if url[0] == "/" else "repeat('x', {})"
    # MariaDB builds no value over 16 MB.
    size = 40_000_000 if url[0] == "/" else 12_000_000
    sql = "SELECT " + ", ".join(value.format(size + number) for number in range(8))
    async with mount(url=url) as db:
        tracemalloc.start()
        try:
            refusal = await db.error(sql)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert "substr()" in refusal
        # PostgreSQL's driver may have the row before its size is known, and then two values are copied.
        assert peak < (30_000_000 if url.startswith("postgres") else 10_000_000)
        assert await db.rows("SELECT 1") == [[1]]


async def test_sqlite_still_reads_and_writes_long_values(mount, database):
    async with mount(url=database(), writable=True) as db:
        done = await db.call("execute", sql="UPDATE notes SET body = hex(zeroblob(20000000)) WHERE id = 1")
        assert done["rows_affected"] == 1
        sql = "SELECT length(body), substr(body, 1, 2), printf('%.1f', id) FROM notes WHERE id = 1"
        assert await db.rows(sql) == [[40_000_000, "00", "1.0"]]
        assert await db.rows("SELECT length(printf('%.*c', 9000000, 'x'))") == [[9_000_000]]


async def test_a_statement_in_its_own_process_stops_when_its_caller_leaves(mount, database):
    path, others = database(), set(psutil.Process().children())
    endless = f"{COUNTING} SELECT printf('%s', i) FROM n, notes WHERE i = 0 OR i = 1"
    async with mount(url=path, writable=True, timeout=600) as db:
        for tool, sql in {"query": endless, "execute": f"INSERT INTO notes (body) {endless}"}.items():
            call = asyncio.create_task(db.call(tool, sql=sql))
            await until(lambda: set(psutil.Process().children()) - others and is_locked(path))
            call.cancel()
            await until(lambda: not set(psutil.Process().children()) - others)
            assert await db.rows("SELECT count(*) FROM notes") == [[3]]


def test_the_process_for_large_statements_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import regleta_sql.adapters.sqlite.process; "
        "print(*{name.partition('.')[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["regleta_sql"]
