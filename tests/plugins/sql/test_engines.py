"""What holds on SQLite, PostgreSQL and MariaDB alike."""

import json

import pytest

from tests.support.mounting import when_ready
from tests.support.processes import eventually


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request, database):
    if request.param == "sqlite":
        return database()
    return request.getfixturevalue(request.param).url("postgres" if request.param == "postgres" else "")


def mounts(**urls):
    return "plugins = []\n" + "".join(
        f'mounts.{name} = {{ plugin = "sql", settings = {{ url = {json.dumps(str(url))} }} }}\n'
        for name, url in urls.items()
    )


async def test_the_limit_on_sql_counts_characters(url, mount):
    async with mount(url=url, writable=True) as db:
        longest = "SELECT 1 -- ".ljust(1_000_000, "ñ")
        assert await db.rows(longest) == [[1]]
        for tool in ("query", "explain", "execute"):
            assert "over 1,000,000 characters" in await db.refusal(tool, sql=f"{longest}ñ")


async def test_a_statement_may_have_semicolons_and_comments_around_it(url, mount):
    async with mount(url=url) as db:
        for ending in (";", ";;", "; ;\n", "; -- done; really", "; /* ; */ ;", " -- ;"):
            assert await db.rows(f"SELECT ';;' AS a{ending}") == [[";;"]]
        assert await db.rows("/* first */ ;WITH t AS (SELECT 1) SELECT * FROM t") == [[1]]


async def test_a_bound_string_comes_back_unchanged(url, mount):
    async with mount(url=url) as db:
        for text in ("", "it's 100% \\' :name; --", "ñ 😀\r\n", '{"a": 1}', "null"):
            assert await db.rows("SELECT :text AS a", {"text": text}) == [[text]]


async def test_mariadb_refuses_a_list_that_would_quietly_match_nothing(mariadb, mount):
    async with mount(url=mariadb.url("")) as db:
        for sql in ("SELECT 1 IN (:ids)", "SELECT 1 NOT IN (ABS(3), :ids)"):
            assert "each item" in await db.error(sql, {"ids": [1, 2]})
        assert await db.rows("SELECT 2 IN (JSON_LENGTH(:ids))", {"ids": [1, 2]}) == [[1]]


async def test_sqlite_explains_a_column_that_has_a_hidden_tables_name(database, mount):
    script = "CREATE TABLE pay (amount); CREATE TABLE staff (pay)"
    async with mount(url=database(script), hide=["pay"]) as db:
        assert "staff" in str(await db.rows("/* plan */ EXPLAIN QUERY PLAN SELECT pay FROM staff"))
        assert "no table 'pay'" in await db.error("EXPLAIN SELECT amount FROM pay")


async def test_postgres_escapes_bytes_that_are_not_utf8_as_the_others_do(postgres, mount):
    script = r"CREATE TABLE words AS SELECT E'ca\xf1a' AS one, ARRAY[E'\xe9 \\', E'\xe8', 'ñ'] AS many"
    async with mount(url=postgres.create(script, encoding="SQL_ASCII")) as db:
        assert await db.rows("TABLE words") == [[r"ca\xf1a", ["\\xe9 \\", r"\xe8", "ñ"]]]


def test_check_warns_of_a_role_that_can_do_too_much(postgres, mariadb, configure, regleta):
    postgres.run(postgres.url("postgres"), "CREATE ROLE modest LOGIN PASSWORD 'hunter2'")
    mariadb.run("CREATE USER filer IDENTIFIED BY 'hunter2'; GRANT FILE ON *.* TO filer")
    configure(
        mounts(
            owner=postgres.url("postgres"),
            modest=postgres.url("postgres", "modest:hunter2"),
            filer=mariadb.url("", "filer:hunter2"),
        )
    )
    finished = regleta("check")
    output = " ".join((finished.stdout + finished.stderr).split())
    assert finished.returncode == 0, output
    assert "Mount owner: The database role owner is a superuser" in output
    assert "Mount filer: The database user has FILE on *.*" in output
    assert "Mount modest:" not in output
    assert "hunter2" not in output


def test_a_mount_shows_as_failed_while_its_database_is_unavailable(postgres, mariadb, database, serve):
    path = database()
    served = when_ready(serve(mounts(lite=path, pg=postgres.url("postgres"), maria=mariadb.url(""))))
    path.unlink()
    postgres.stop()
    mariadb.stop()
    try:
        eventually(lambda: {mount["state"] for mount in served.mounts().values()} == {"failed"}, 30)
        reported = served.mounts()
    finally:
        database()
        postgres.start()
        mariadb.start()
    for name, cause in (("lite", "The file is gone"), ("pg", "cannot be reached"), ("maria", "connect")):
        assert cause in str(reported[name])
    when_ready(served)
