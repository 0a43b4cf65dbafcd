"""Brings a store to the latest revision. The caller holds the write lock."""

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from regleta.errors import RegletaError
from regleta.store.tables import REVISION, VERSION_TABLE, metadata

_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def is_current(connection: Connection) -> bool:
    return _revision(connection) == REVISION


def bring_up_to_date(connection: Connection) -> None:
    found = _revision(connection)
    if found is None:
        # What the migrations would make, as a test shows, without the time that importing Alembic takes.
        metadata.create_all(connection)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=REVISION))
    elif found > REVISION:
        raise RegletaError(
            f"The gateway's store is from a newer Regleta (revision {found}). Upgrade to use it."
        )
    elif found < REVISION:
        migrate(connection)


def migrate(connection: Connection, revision: str = REVISION) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "regleta.store:migrations")
    command.upgrade(config, revision)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return str(connection.scalar(select(_version.c.version_num)))
