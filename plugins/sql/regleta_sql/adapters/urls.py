"""From the `url` setting to a database. A URL may hold a password, so no message repeats one."""

import re
from pathlib import Path
from urllib.parse import unquote

from regleta_sql.adapters.sqlite.database import SqliteDatabase
from regleta_sql.application import Database
from regleta_sql.domain.errors import SqlError

# SQLAlchemy's URLs name a driver too, as in sqlite+pysqlite://.
_URL = re.compile(r"(?P<engine>(?:jdbc:)?[a-z][a-z0-9]+)(?:\+\w+)?://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_FORMS = "Set url to a SQLite file: shop.db, sqlite:///shop.db or sqlite:////absolute/path/shop.db."


def open_database(url: str, base_dir: Path) -> Database:
    """The database that `url` names, once it has been seen to open."""
    path = base_dir / Path(_file_name(url.strip())).expanduser()
    if path.is_file():
        return SqliteDatabase.from_file(path)
    if path.is_dir():
        raise SqlError(f"{path} is a folder. {_FORMS}")
    # Connection strings such as `host=db password=x` and `user:x@db/shop` look like paths.
    if "=" in url or "@" in url:
        raise SqlError(f"There is no file where url points. {_FORMS}")
    raise SqlError(f"There is no file at {path}. {_FORMS}")


def _file_name(url: str) -> str:
    if not url:
        raise SqlError(f"url is empty. {_FORMS}")
    parts = _URL.fullmatch(url)
    if not parts:
        return url
    engine, rest = parts["engine"].lower(), parts["rest"]
    if engine not in ("sqlite", "sqlite3"):
        raise SqlError(f"{engine}:// is not supported: this version reads only SQLite. {_FORMS}")
    if not rest.startswith("/"):
        raise SqlError(f"A SQLite URL has three slashes before its path. {_FORMS}")
    if "?" in rest:
        raise SqlError("A SQLite URL takes no options after '?'. Remove them: the file is opened read-only.")
    return unquote(rest[1:])
