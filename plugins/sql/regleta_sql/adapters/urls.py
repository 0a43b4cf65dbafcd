"""From the `url` setting to a database. A URL may hold a password, so no message repeats one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from regleta_sql.adapters.files import SUFFIXES
from regleta_sql.adapters.sqlite.address import file_name
from regleta_sql.adapters.sqlite.connection import Source
from regleta_sql.adapters.sqlite.database import SqliteDatabase
from regleta_sql.application.database import Database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden

# SQLAlchemy's URLs name a driver too, as in sqlite+pysqlite://.
_URL = re.compile(
    r"(?P<jdbc>jdbc:)?(?P<engine>[a-z][a-z0-9]+)(?:\+\w+)?:(?P<rest>.*)", re.IGNORECASE | re.DOTALL
)
_SQLITE = ("sqlite", "sqlite3", "file")
# Go's MySQL driver has no scheme: user:password@tcp(host:3306)/shop.
_GO_MYSQL = re.compile(r"(?![\w+:]+://).*@(?:tcp|unix)\([^)]*\)/")
_FORMS = (
    "Set url to a SQLite file (shop.db, sqlite:///shop.db or sqlite:////absolute/shop.db), "
    "a data file such as sales.csv or a folder of them, "
    "postgres://user:password@host/shop or mysql://user:password@host/shop."
)


def open_database(url: str, base_dir: Path, hidden: Hidden, *, writable: bool) -> Database:
    """The database that `url` names. A file is read now, and a server reached when the mount starts."""
    url = url.strip()
    parts = _URL.fullmatch(f"mysql://{url}" if _GO_MYSQL.match(url) else url)
    if not parts or not (parts["rest"].startswith("//") or parts["engine"].lower() in _SQLITE):
        return _open_path(url, base_dir, hidden, writable=writable)
    engine, rest = parts["engine"].lower(), parts["rest"]
    match engine:
        case _ if engine in _SQLITE:
            name = file_name(engine, rest, writable=writable)
            return SqliteDatabase.from_file(_existing_file(name, base_dir), hidden)
        case "postgres" | "postgresql" | "postgis" | "pgsql":
            with _needing_extra("postgres"):
                from regleta_sql.adapters.postgres.database import PostgresDatabase
            return PostgresDatabase(url, hidden, writable=writable)
        case "mysql" | "mariadb" | "mysql2" | "trilogy":
            with _needing_extra("mysql"):
                from regleta_sql.adapters.mysql.database import MysqlDatabase
            return MysqlDatabase(f"{parts['jdbc'] or ''}{engine}:{rest}", hidden, writable=writable)
        case _:
            raise SqlError(f"{engine}:// is not supported. {_FORMS}")


def _open_path(name: str, base_dir: Path, hidden: Hidden, *, writable: bool) -> Database:
    path = base_dir / Path(name).expanduser()
    if not (name and path.is_dir()):
        path = _existing_file(name, base_dir)
        if path.suffix.lower() not in SUFFIXES:
            return SqliteDatabase.from_file(path, hidden)
    with _needing_extra("files"):
        from regleta_sql.adapters.files.database import FilesDatabase

        return FilesDatabase(path, hidden, writable=writable)


@contextmanager
def _needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SqlError(
            f"This database needs a driver ({error}). Install regleta's `{extra}` extra: regleta[{extra}]."
        ) from error


def _existing_file(name: str, base_dir: Path) -> Path:
    if not name:
        raise SqlError(f"url is empty. {_FORMS}")
    path = base_dir / Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        raise SqlError(f"{path} is a folder. {_FORMS}")
    # Connection strings such as `host=db password=x` and `user:x@db/shop` look like paths.
    if "=" in name or "@" in name:
        raise SqlError(f"There is no file where url points. {_FORMS}")
    # Some tools read sqlite:///data/shop.db as an absolute path.
    if (absolute := Path("/", name)).is_file():
        raise SqlError(f"There is no file at {path}. For {absolute}, write sqlite:///{absolute}.")
    raise SqlError(f"There is no file at {path}. {_FORMS}")


def open_sample(hidden: Hidden) -> Database:
    script = (files("regleta_sql") / "shop.sql").read_text(encoding="utf-8")
    return SqliteDatabase(Source(script=script), hidden)
