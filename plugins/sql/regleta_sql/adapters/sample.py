"""The fictional shop that a mount with no `url` serves."""

from importlib.resources import files

from regleta_sql.adapters.sqlite.database import SqliteDatabase
from regleta_sql.application import Database


def open_sample() -> Database:
    return SqliteDatabase.from_script((files("regleta_sql") / "shop.sql").read_text(encoding="utf-8"))
