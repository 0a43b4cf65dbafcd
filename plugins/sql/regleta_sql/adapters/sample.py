"""The fictional shop that a mount with no `url` serves."""

from importlib.resources import files

from regleta_sql.adapters.sqlite.database import SqliteDatabase
from regleta_sql.adapters.sqlite.source import Source
from regleta_sql.application.port import Database
from regleta_sql.domain.hiding import Hidden


def open_sample(hidden: Hidden) -> Database:
    script = (files("regleta_sql") / "shop.sql").read_text(encoding="utf-8")
    return SqliteDatabase(Source(script=script), hidden)
