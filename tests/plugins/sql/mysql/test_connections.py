import anyio
import pytest

from regleta_sql.adapters.mysql.database import MysqlDatabase
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden

ENDLESS = "seq_1_to_100000000000"


async def until_running(server, count):
    sql = "SELECT id FROM information_schema.processlist WHERE info RLIKE 'seq_[0-9]'"
    with anyio.fail_after(10):
        while len(server.run(sql)) != count:
            await anyio.sleep(0.02)


async def test_a_capped_query_leaves_the_other_rows_unread(shop, mount):
    async with mount(url=shop.url(), max_rows=3) as db:
        for sql in (f"SELECT * FROM {ENDLESS}", f"(SELECT * FROM {ENDLESS} LIMIT 99999999999)"):
            assert await db.query(sql) == {"columns": ["seq"], "rows": [[1], [2], [3]], "truncated": True}
            await until_running(shop, 0)
        assert not (await db.query("SELECT * FROM orders"))["truncated"]
        assert await db.rows("SELECT COUNT(*) FROM (SELECT * FROM seq_1_to_9) s") == [[9]]


async def test_a_hang_up_stops_the_query_and_others_run_meanwhile(shop, mount):
    async with mount(url=shop.url()) as db:
        async with anyio.create_task_group() as calls:
            calls.start_soon(db.rows, f"SELECT SUM(seq % 7) FROM {ENDLESS}")
            await until_running(shop, 1)
            assert await db.rows("SELECT 1") == [[1]]
            calls.cancel_scope.cancel()
        await until_running(shop, 0)


async def test_a_timeout_rolls_a_write_back(shop, mount):
    async with mount(url=shop.url(), timeout=0.5, writable=True) as db:
        sql = f"INSERT INTO orders SELECT seq + 3, 1 FROM {ENDLESS} WHERE NOT SLEEP(0.05)"
        assert "timeout" in (await db.client.call_tool("db_execute", {"sql": sql})).content[0].text
        await until_running(shop, 0)
    assert shop.run("SELECT COUNT(*) FROM shop.orders") == [(3,)]


async def test_the_pool_survives_a_restart(shop, mount):
    async with mount(url=shop.url()) as db:
        await db.rows("SELECT 1")
        shop.stop()
        shop.start()
        assert await db.rows("SELECT COUNT(*) FROM orders") == [[3]]
        shop.stop()
        try:
            assert "connect" in await db.error("SELECT 1")
        finally:
            shop.start()
        assert await db.rows("SELECT COUNT(*) FROM orders") == [[3]]


@pytest.mark.parametrize(
    ("options", "encrypted"),
    [
        ("", True),
        ("ssl-mode=DISABLED&charset=utf8mb4", False),
        ("sslmode=require", True),
        ("ssl-ca={folder}/cert.pem", True),
        ("socket={folder}/socket&ssl=false", False),
    ],
)
async def test_tls_follows_the_url(mariadb, mount, options, encrypted):
    async with mount(url=f"{mariadb.url('')}?{options.format(folder=mariadb.folder)}") as db:
        [[_, cipher]] = await db.rows("SHOW STATUS LIKE 'Ssl_cipher'")
    assert bool(cipher) == encrypted


async def test_a_password_may_hold_any_character(mariadb, mount):
    mariadb.run("CREATE OR REPLACE USER odd IDENTIFIED BY 'p@ss/ñ€'")
    async with mount(url=mariadb.url("", "odd:p%40ss%2Fñ€")) as db:
        assert await db.rows("SELECT CURRENT_USER()") == [["odd@%"]]


@pytest.mark.parametrize(
    ("password", "options", "cause"),
    [
        ("s3cret", "", "Access denied"),
        ("s3cret/x", "", "%2F"),
        ("s3cret", "ssl-mode=verify_identity", "certificate verify failed"),
        ("s3cret", "ssl-ca=absent.pem", "Cannot load"),
        ("s3cret", "ssl-mode=maybe", "must be one of"),
        ("s3cret", "local_infile=1", "unknown option"),
    ],
)
async def test_a_failure_to_connect_names_its_cause_but_no_password(mariadb, password, options, cause):
    async def connect():
        url = f"{mariadb.url('', f'root:{password}')}?{options}"
        database = MysqlDatabase(url, Hidden(), writable=False)
        try:
            await database.ping()
        finally:
            await database.close()

    with pytest.raises(SqlError, match=cause) as failure:
        await connect()
    assert "s3cret" not in str(failure.value)
