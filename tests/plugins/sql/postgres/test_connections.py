import anyio
import pytest

from regleta_sql.adapters.postgres.database import PostgresDatabase
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden

SLEEPERS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


async def until_sleeping(postgres, count):
    with anyio.fail_after(10):
        while postgres.run(postgres.url("postgres"), SLEEPERS) != [(count,)]:
            await anyio.sleep(0.02)


async def test_only_the_rows_that_fit_are_read(postgres, mount):
    async with mount(url=postgres.url("postgres")) as db:
        endless = await db.query("WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) TABLE t")
        assert (len(endless["rows"]), endless["truncated"]) == (200, True)
        assert not (await db.query("SELECT generate_series(1, 200)"))["truncated"]
        wide = await db.query("SELECT repeat('x', 300000) FROM generate_series(1, 200)")
        assert (len(wide["rows"]), wide["truncated"]) == (3, True)
        assert "first row" in await db.error("SELECT repeat('x', 9000000)")
        assert await db.rows("SELECT length(:s)", {"s": "x" * 900_000}) == [[900_000]]


async def test_oversized_sql_is_refused_with_its_limit(postgres, mount):
    async with mount(url=postgres.url("postgres")) as db:
        assert "200,000" in await db.error("SELECT " + "(" * 200_000)
        assert "1,000" in await db.error("SELECT 1;" * 1001)


async def test_a_timeout_is_reported_and_the_mount_goes_on(postgres, mount):
    async with mount(url=postgres.url("postgres"), timeout=0.5) as db:
        assert "timeout" in await db.error("SELECT pg_sleep(60)")
        await until_sleeping(postgres, 0)
        assert await db.rows("SELECT 1") == [[1]]


async def test_a_slow_query_blocks_no_other_and_stops_when_its_caller_hangs_up(postgres, mount):
    async with mount(url=postgres.url("postgres")) as db:
        async with anyio.create_task_group() as calls:
            calls.start_soon(db.rows, "SELECT pg_sleep(60)")
            await until_sleeping(postgres, 1)
            assert await db.rows("SELECT 1") == [[1]]
            calls.cancel_scope.cancel()
        await until_sleeping(postgres, 0)


async def test_more_calls_than_connections_all_answer(postgres, mount):
    backends = []

    async def call(db):
        backends.append((await db.rows("SELECT pg_backend_pid(), pg_sleep(0.05)"))[0][0])

    async with mount(url=postgres.url("postgres")) as db, anyio.create_task_group() as calls:
        for _ in range(30):
            calls.start_soon(call, db)
    assert len(backends) == 30
    assert 1 < len(set(backends)) <= 10


async def test_the_pool_survives_a_restart(postgres, mount):
    async with mount(url=postgres.url("postgres")) as db:
        assert await db.rows("SELECT 1") == [[1]]
        postgres.stop()
        postgres.start()
        assert await db.rows("SELECT 2") == [[2]]
        postgres.stop()
        try:
            assert "cannot be reached" in await db.error("SELECT 3")
        finally:
            postgres.start()
        assert await db.rows("SELECT 4") == [[4]]


async def test_urls_work_as_people_paste_them(postgres, mount):
    postgres.run(postgres.url("postgres"), "CREATE ROLE pasted LOGIN PASSWORD 'p@ss'")
    for scheme, password in (("postgres", "p%40ss"), ("postgresql+psycopg2", "p@ss")):
        url = postgres.url("postgres", f"pasted:{password}").replace("postgresql", scheme, 1)
        async with mount(url=url) as db:
            assert await db.rows("SELECT current_user") == [["pasted"]]


@pytest.mark.parametrize(
    "password", ["hunter2", "x@hunter2", "hunter2/x", "1/hunter2", "hunter2%zz", "hunter2?x"]
)
async def test_a_failure_to_connect_never_shows_the_password(postgres, password):
    url = postgres.url("postgres", f"absent:{password}")
    with pytest.raises(SqlError, match=r"authentication failed|percent-encode") as failure:
        await PostgresDatabase(url, Hidden(), writable=False).ping()
    assert "hunter2" not in str(failure.value)
