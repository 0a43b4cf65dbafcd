"""URLs as other tools write them. Only the throwaway servers are connected to."""

import random
import traceback
from urllib.parse import quote

import pytest

from regleta_sql.adapters.mysql import address as mysql
from regleta_sql.adapters.postgres import address as postgresql
from regleta_sql.adapters.urls import open_database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits
from regleta_sql.domain.schema import Hidden

PG, MY = "postgres://me:hunter2@db.invalid/shop?", "mysql://me:hunter2@db.invalid/shop?"
JDBC_PG = "jdbc:postgresql://db.invalid/shop?user=me&password=hunter2&"
JDBC_MY = "jdbc:mysql://db.invalid/shop?user=me&password=hunter2&"
JDBC_MARIA = JDBC_MY.replace("mysql", "mariadb")

LIBPQ_OPTIONS = {
    PG + "pgbouncer=true&connection_limit=1&supa=base-pooler.x&pool=5&encoding=unicode": {},
    PG + "sslmode=require&channel_binding=require": {"sslmode": "require", "channel_binding": "require"},
    PG + "options=endpoint=ep-1": {"options": "endpoint=ep-1"},
    PG + "options=-c+role%3Da+-c+x.y%3D1+2": {"options": "-c role=a -c x.y=1+2"},
    PG + "ssl=true": {"sslmode": "require"},
    PG + "ssl=false": {"sslmode": "disable"},
    PG + "sslmode=no-verify": {"sslmode": "require"},
    PG + "sslmode=require&sslaccept=strict&sslcert=ca": {"sslmode": "verify-full", "sslrootcert": "ca"},
    JDBC_PG + "ssl=true": {"sslmode": "verify-full"},
    JDBC_PG + "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory": {"sslmode": "require"},
    JDBC_PG + "ApplicationName=a+b&connectTimeout=9": {"application_name": "a b", "connect_timeout": "9"},
    JDBC_PG + "targetServerType=secondary&readOnly=true": {"target_session_attrs": "read-only"},
}
MYSQL_MODES = {
    MY + "charset=utf8mb4&parseTime=True&loc=Local&connection_limit=5": "preferred",
    MY + "sslaccept=strict": "verify_identity",
    MY + "sslaccept=accept_invalid_certs": "required",
    MY + 'ssl={"rejectUnauthorized":true}': "verify_identity",
    MY + "ssl_ca=ca.pem&ssl_check_hostname=false": "verify_ca",
    MY + "ssl-mode=required&ssl_verify_identity=true": "verify_identity",
    MY + "sslcert=ca.pem": "verify_identity",
    MY + "ssl-cert=mine.pem": "required",
    MY + "tls=skip-verify": "required",
    JDBC_MY + "useSSL=false&allowPublicKeyRetrieval=true&serverTimezone=UTC": "disabled",
    JDBC_MY + "useSSL=true&verifyServerCertificate=true": "verify_ca",
    JDBC_MY + "sslMode=VERIFY_IDENTITY": "verify_identity",
    JDBC_MARIA + "useSsl=true": "verify_identity",
    JDBC_MARIA + "useSsl=true&trustServerCertificate=true": "required",
}
REFUSALS = {
    PG + "colour=red": "unknown option 'colour'",
    PG + "sslmode=strict": "sslmode must be one of",
    PG + "ssl=true&sslmode=disable": "ssl and sslmode disagree",
    PG + "sslidentity=me.p12": "sslidentity .* sslcert and sslkey",
    PG + "schema": "needs a value",
    JDBC_PG + "sslfactory=com.example.Factory": "sslfactory must be one of",
    JDBC_PG + "sslmod=require": "option number 3 .* Is it sslmode",
    JDBC_PG + "readOnly=true": "readOnly says read-only",
    "postgres://db.invalid/shop?password=a&hunter2=b": "option number 2",
    "postgres://me:1/a?hunter2=b@db.invalid/shop": "option number 1",
    "postgres://db.invalid/shop?password=hunter2%ff": "not UTF-8",
    MY + "useSSL=false&requireSSL=true": "useSSL and requireSSL disagree",
    MY + "ssl=Amazon RDS": "ssl must be one of",
    MY + "time_zone=UTC": "time_zone is not supported",
    JDBC_MY + "sessionVariables=sql_mode=ANSI": "sessionVariables is not supported",
    "mysql://db.invalid/shop?user=me&password=a&hunter2": "option number 3",
    "file:test.db?mode=ro": "mode says read-only",
    "file:test.db?_pragma=query_only(1)": "query_only says read-only",
    "file:test.db?_pragma=key(hunter2)": "unknown option 'key'",
    "sqlite:///:memory:": "in memory",
    "sqlite://{folder}/test.db": "write sqlite:////",
}


async def first_row(url, folder, sql):
    opened = open_database(url, folder, Hidden(), writable=False)
    try:
        return (await opened.query(sql, {}, Limits(1, 10))).rows[0]
    finally:
        await opened.close()


def test_postgresql_options_keep_their_meaning():
    login = {"user": "me", "password": "hunter2", "host": "db.invalid", "dbname": "shop"}
    for url, options in LIBPQ_OPTIONS.items():
        assert postgresql.parse_url(url, writable=False).options == login | options, url


def test_mysql_gets_the_tls_that_was_asked_for():
    assert {url: mysql.parse_url(url).tls.mode for url in MYSQL_MODES} == MYSQL_MODES


def test_a_refusal_names_the_option_and_no_password(database, tmp_path):
    database()
    for url, cause in REFUSALS.items():
        with pytest.raises(SqlError, match=cause) as refusal:
            open_database(url.format(folder=tmp_path), tmp_path, Hidden(), writable=True)
        assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_any_password_is_read_when_encoded_and_never_shown_when_not():
    chance = random.Random(1)
    passwords = {
        "postgres": lambda url: postgresql.parse_url(url, writable=False).options.get("password"),
        "mysql": lambda url: mysql.parse_url(url).password,
    }
    for _ in range(300):
        password = "".join(chance.choices(["zq", "1", *"@/?#:=&+%"], k=chance.randint(1, 7)))
        for scheme, read in passwords.items():
            for form in ("://me:{}@db.invalid/shop", "://db.invalid/shop?user=me&password={}"):
                assert read(scheme + form.format(quote(password, safe=""))) == password
                message = ""
                try:
                    read(scheme + form.format(password))
                except SqlError as error:
                    message = str(error)
                assert "zq" not in message


async def test_sqlite_urls_find_the_file(database, tmp_path):
    path = database()
    for url in (
        "file:./test.db?connection_limit=1",
        f"file://{path}?mode=ro&cache=shared",
        "file:test.db?_pragma=busy_timeout(5000)&_journal_mode=WAL&_fk=1",
        "sqlite3:test.db?pool=5&timeout=5000",
        f"jdbc:sqlite:{path}",
        "sqlite:///file:test.db?mode=ro&uri=true",
    ):
        assert await first_row(url, tmp_path, "SELECT count(*) FROM notes") == [3]


async def test_the_urls_schema_is_the_one_that_is_read(postgres, tmp_path):
    url = postgres.create("""
        CREATE SCHEMA sales; CREATE SCHEMA "Ana's";
        CREATE TABLE t AS SELECT 1; CREATE TABLE sales.t AS SELECT 2; CREATE TABLE "Ana's".t AS SELECT 3
    """)
    expected = {
        f"{url}&schema=public&pgbouncer=true": [1, "UTC"],
        f"jdbc:{url}&currentSchema=sales,public": [2, "UTC"],
        f"{url}&search_path=sales&TimeZone=Europe/Madrid": [2, "Europe/Madrid"],
        f"{url}&schema=Ana's": [3, "UTC"],
    }
    sql = "SELECT *, current_setting('TimeZone') FROM t"
    assert {url: await first_row(url, tmp_path, sql) for url in expected} == expected


async def test_mysql_urls_connect(mariadb, tmp_path):
    mariadb.run("CREATE OR REPLACE USER pasted IDENTIFIED BY 'p@s/s'")
    host = f"127.0.0.1:{mariadb.port}"
    for url in (
        f"jdbc:mysql://{host}/?user=pasted&password=p@s/s&useSSL=true",
        f"pasted:p@s/s@tcp({host})/?parseTime=true",
        f"mysql://pasted:p@s/s@unix({mariadb.folder}/socket)/",
        f"mysql2://pasted:p%40s%2Fs@{host}?sslaccept=strict&sslcert={mariadb.folder}/cert.pem",
    ):
        assert await first_row(url, tmp_path, "SELECT CURRENT_USER()") == ["pasted@%"]
