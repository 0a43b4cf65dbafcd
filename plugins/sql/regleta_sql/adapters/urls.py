"""From the `url` setting to a database. A URL may hold a password, so no message repeats one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote

from regleta_sql.adapters.sqlite.connection import Source
from regleta_sql.adapters.sqlite.database import SqliteDatabase
from regleta_sql.application.database import Database
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.schema import Hidden

# SQLAlchemy's URLs name a driver too, as in sqlite+pysqlite://.
_URL = re.compile(r"(?P<engine>(?:jdbc:)?[a-z][a-z0-9]+)(?:\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_FORMS = (
    "Set url to a SQLite file (shop.db, sqlite:///shop.db or sqlite:////absolute/shop.db), "
    "postgres://user:password@host/shop or mysql://user:password@host/shop."
)


def open_database(url: str, base_dir: Path, hidden: Hidden, *, writable: bool) -> Database:
    """The database that `url` names. A file is read now, and a server reached when the mount starts."""
    url = url.strip()
    parts = _URL.fullmatch(url)
    if not parts:
        return SqliteDatabase.from_file(_existing_file(url, base_dir), hidden)
    engine, rest = parts["engine"].lower(), parts["rest"]
    match engine:
        case "sqlite" | "sqlite3":
            return SqliteDatabase.from_file(_existing_file(_file_name(rest), base_dir), hidden)
        case "postgres" | "postgresql":
            with _needing_extra("postgres"):
                from regleta_sql.adapters.postgres.database import PostgresDatabase
            return PostgresDatabase(url, hidden, writable=writable)
        case "mysql" | "mariadb":
            with _needing_extra("mysql"):
                from regleta_sql.adapters.mysql.database import MysqlDatabase
            return MysqlDatabase(f"{engine}://{rest}", hidden, writable=writable)
        case _:
            raise SqlError(f"{engine}:// is not supported. {_FORMS}")


@contextmanager
def _needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SqlError(
            f"This database needs a driver ({error}). Install regleta's `{extra}` extra: regleta[{extra}]."
        ) from error


def _file_name(after_scheme: str) -> str:
    if not after_scheme.startswith("/"):
        raise SqlError(f"A SQLite URL has three slashes before its path. {_FORMS}")
    if "?" in after_scheme:
        raise SqlError("A SQLite URL takes no options after '?'. Remove them; `writable` sets the mode.")
    return unquote(after_scheme[1:])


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
    raise SqlError(f"There is no file at {path}. {_FORMS}")


def open_sample(hidden: Hidden) -> Database:
    script = (files("regleta_sql") / "shop.sql").read_text(encoding="utf-8")
    return SqliteDatabase(Source(script=script), hidden)
