"""Snapshots of databases in use. A store in PostgreSQL travels as a SQLite file, and restores into either."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import Connection, column, func, inspect, select, table, text

from regleta.errors import RegletaError, require_extra
from regleta.store import kv, migrations, tables
from regleta.store.backend import Access, Sqlite

SIDE_FILES = ("-wal", "-shm", "-journal")

_HEADER = b"SQLite format 3\0"
_LOCK_WAIT = 30
_ROWS_AT_ONCE = 1_000
_RESULT_PARTS_AT_ONCE = 10
_OTHER_CONNECTIONS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() "
    "AND application_name IN ('regleta', current_setting('application_name'))"
)


def is_sqlite(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(len(_HEADER)) == _HEADER


def snapshot_sqlite(file: Path, copy: Path) -> None:
    deadline = time.monotonic() + _LOCK_WAIT

    def give_up_in_time(status: int, *_pages: int) -> None:
        if status != sqlite3.SQLITE_DONE and time.monotonic() > deadline:
            raise RegletaError(
                f"{file} has been locked for {_LOCK_WAIT} s. Try again when its writer is done."
            )

    try:
        with (
            closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            # In one step, as a copy in several starts again at every write.
            source.backup(target, progress=give_up_in_time)
    except sqlite3.Error as error:
        raise RegletaError(f"Cannot back up {file}: {error}.") from error
    check_sqlite(copy, str(file))


def check_sqlite(file: Path, name: str) -> None:
    try:
        with closing(sqlite3.connect(file)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        # A plugin's schema may need a collation or a function that only the plugin defines.
        verdict = "ok" if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_ERROR else error
    if verdict != "ok":
        raise RegletaError(f"The database {name} is damaged: {' '.join(str(verdict).split())}.")


@contextmanager
def in_sqlite(file: Path, access: Access) -> Iterator[Connection]:
    """Unlike a `Store`, this migrates nothing: a backup made before an upgrade must lead back."""
    with closing(Sqlite(file)) as backend, backend.transaction(access) as connection:
        yield connection


@contextmanager
def in_postgresql(url: SecretStr, access: Access) -> Iterator[Connection]:
    require_extra("postgres", "database_url", "psycopg")
    from regleta.store.postgres import Postgres

    with closing(Postgres(url.get_secret_value())) as backend, backend.transaction(access) as connection:
        yield connection


def revision(connection: Connection, name: str) -> str:
    """Raises unless this is a store that this release can open."""
    if not inspect(connection).has_table(tables.VERSION_TABLE):
        raise RegletaError(f"There is no gateway's store in {name}.")
    found = str(connection.scalar(select(column("version_num")).select_from(table(tables.VERSION_TABLE))))
    if found > tables.REVISION:
        raise RegletaError(f"The store in {name} is from a newer Regleta (revision {found}). Upgrade first.")
    return found


def snapshot_postgresql(url: SecretStr, copy: Path) -> bool:
    """Says whether keys were ever set, which beside SQLite is a file's to tell."""
    import alembic.command  # noqa: F401 - slow, and PostgreSQL ends a transaction that idles

    with in_postgresql(url, "read") as source, in_sqlite(copy, "write") as target:
        migrations.migrate(target, revision(source, "PostgreSQL"))
        _copy_tables(source, target)
        return kv.keys_were_set(source)


def has_other_gateways(connection: Connection) -> bool:
    """Each reads the store several times a second, so it always has a connection."""
    return bool(connection.scalar(_OTHER_CONNECTIONS))


def has_rows(connection: Connection) -> bool:
    present = set(inspect(connection).get_table_names())
    return any(
        connection.scalar(select(1).select_from(it).limit(1))
        for it in tables.metadata.sorted_tables
        if it.name in present
    )


def replace_postgresql(target: Connection, file: Path) -> None:
    """With the store in `file`, which is of the latest revision."""
    migrations.bring_up_to_date(target)
    target.exec_driver_sql(f"TRUNCATE {', '.join(tables.metadata.tables)}")
    with in_sqlite(file, "read") as source:
        _copy_tables(source, target)
    for it in tables.metadata.sorted_tables:
        if (serial := it.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(it.name, serial.name)
            highest = func.greatest(select(func.max(serial)).scalar_subquery(), func.nextval(sequence))
            target.execute(select(func.setval(sequence, highest)))


def _copy_tables(source: Connection, target: Connection) -> None:
    """Both are of one revision. Migrations only add, so an earlier one has some of today's columns."""
    schema = inspect(target)
    for name in sorted(set(schema.get_table_names()) - {tables.VERSION_TABLE}):
        if (it := tables.metadata.tables.get(name)) is None:
            continue  # Another program's, in the same database.
        query = select(*(it.c[found["name"]] for found in schema.get_columns(name)))
        at_once = _RESULT_PARTS_AT_ONCE if it is tables.result_parts else _ROWS_AT_ONCE
        target.execute(it.delete())  # A migration may have put rows there.
        for rows in source.execute(query.execution_options(yield_per=at_once)).mappings().partitions():
            target.execute(it.insert(), list(map(dict, rows)))
