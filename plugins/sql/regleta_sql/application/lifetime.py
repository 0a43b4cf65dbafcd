"""A database's start and stop."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from regleta_sql.application.port import Database
from regleta_sql.domain.errors import SqlError

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3


@asynccontextmanager
async def opened(database: Database, mount: str, *, writable: bool) -> AsyncIterator[None]:
    try:
        await database.open()
        # A database that is away is the health check's to report.
        with anyio.move_on_after(_PATIENCE_SECONDS), suppress(SqlError):
            for sentence in await database.excess_privileges(writable=writable):
                logger.warning("Mount %s: %s", mount, sentence)
        yield
    finally:
        with anyio.move_on_after(_PATIENCE_SECONDS, shield=True):
            await database.close()
