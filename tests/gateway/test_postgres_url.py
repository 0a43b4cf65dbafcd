"""`regleta.postgres`: from a URL to libpq's options."""

import random
import subprocess
import sys
import traceback
from urllib.parse import quote

import pytest

from regleta import RegletaError
from regleta.postgres import connection_options, is_postgres_url

LOGIN = {"user": "me", "host": "db", "dbname": "shop"}


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("postgresql://", {}),
        ("postgres://me@db/shop", LOGIN),
        (" PostgreSQL+psycopg2://me@db/shop\n", LOGIN),
        ("postgresql://me:p%40%2F@db:5433/shop", LOGIN | {"password": "p@/", "port": "5433"}),
        ("postgresql://me:p@s@s@db/shop", LOGIN | {"password": "p@s@s"}),
        ("postgresql://me:p?s=#:s@db/shop", LOGIN | {"password": "p?s=#:s"}),
        ("postgresql://me@corp:pw@db/shop", LOGIN | {"user": "me@corp", "password": "pw"}),
        ("postgresql://db:1/shop?user=me&password=a@b", LOGIN | {"password": "a@b", "port": "1"}),
        ("postgresql://me@db?dbname=a@b", LOGIN | {"dbname": "a@b"}),
        ("postgresql://me:pw@db/a%40b", LOGIN | {"password": "pw", "dbname": "a@b"}),
        ("postgresql://me@db/a@b", LOGIN | {"dbname": "a@b"}),
        ("postgresql://me@/shop?host=@socket", LOGIN | {"host": "@socket"}),
        ("postgresql://me@%2Frun%2Fpg/shop", LOGIN | {"host": "/run/pg"}),
        ("postgresql://me@[::1]:1,db:2/shop", LOGIN | {"host": "::1,db", "port": "1,2"}),
        ("postgresql://me@db/shop?options=-csearch_path%3Da", LOGIN | {"options": "-csearch_path=a"}),
    ],
)
def test_a_url_is_read_as_people_write_it(url, options):
    assert is_postgres_url(url)
    assert connection_options(url) == options


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:hunter2@db/shop",
        "host=db password=hunter2",
        "postgresql://me:hunter2",
        "postgresql://me:hunter2/x@db/shop",
        "postgresql://me:12/hunter2@db",
        "postgresql://me:x@hunter2/y@db/shop",
        "postgresql://db?password=x@hunter2",
        "postgresql://me:hunter2%zz@db/shop",
        "postgresql://me:hunter2%ff@db/shop",
        "postgresql://me:hunter2\ud800@db/shop",
        "postgresql://me:hunter2@db/shop?colour=red",
    ],
)
def test_a_refusal_names_the_setting_and_quotes_nothing(url):
    with pytest.raises(RegletaError, match=r"^store_url is not of the form") as refusal:
        connection_options(url, setting="store_url")
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_any_password_is_read_whole_or_refused_and_is_always_read_when_encoded():
    chance = random.Random(1)
    for _ in range(3_000):
        password = "".join(chance.choices("ab12@/?#:=&,[ñ", k=chance.randint(1, 8)))
        expected = LOGIN | {"password": password}
        assert connection_options(f"postgresql://me:{quote(password, safe='')}@db/shop") == expected
        try:
            options = connection_options(f"postgresql://me:{password}@db/shop")
        except RegletaError:
            assert {"/", "?"} & set(password)
        else:
            assert options == expected


def test_without_the_driver_it_imports_and_names_the_extra():
    program = (
        "import sys; sys.modules['psycopg'] = None; from regleta import postgres;"
        "print(postgres.is_postgres_url('mysql://db')); postgres.connection_options('postgres://db')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout == "False\n"
    assert "RegletaError: PostgreSQL needs a driver" in done.stderr
    assert "regleta[postgres]" in done.stderr
