"""A child process that runs DuckDB, and what it is asked.

DuckDB's own memory limit is soft and an interrupt may land late, so the gateway never loads it.
"""

import asyncio
import os
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Limits, Params
from regleta_sql.domain.schema import Hidden, Table

MAX_PROCESS_BYTES = 2_000_000_000
WORKING_BYTES = MAX_PROCESS_BYTES // 2
"""DuckDB's own limit, which counts only part of what it uses."""
LENGTH_BYTES = 8


@dataclass(frozen=True)
class Load:
    """Copies what is not hidden of a data file into a new database. The answer is `Contents`."""

    source: Path
    target: Path
    scratch: Path
    hidden: Hidden


@dataclass(frozen=True)
class Contents:
    tables: tuple[Table, ...]
    names: tuple[tuple[str, str], ...]
    """The table and name of each column, hidden or not."""


@dataclass(frozen=True)
class Query:
    """The answer is a `QueryResult`."""

    tables: tuple[tuple[str, Path], ...]
    """Each with the database that holds it."""
    sql: str
    params: Params
    limits: Limits
    explain: bool


class OutOfMemory(SqlError):
    def __str__(self) -> str:
        return (
            f"It needs more memory than the limit of {WORKING_BYTES:,} bytes to work in, and "
            f"{MAX_PROCESS_BYTES:,} bytes in all. Use fewer rows or columns."
        )


def framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(LENGTH_BYTES) + data


class Child:
    """It takes one request at a time. Its input's end stops it, so it cannot outlive the gateway."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._killed = False

    @classmethod
    async def start(cls) -> Self:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                # DuckDB may import NumPy, whose threads would count against the memory limit.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise SqlError(f"Cannot start a process for DuckDB: {error.strerror}.") from error
        return cls(process)

    @property
    def usable(self) -> bool:
        return not self._killed and self._process.returncode is None

    async def ask(self, request: Load | Query) -> Any:
        """Cancelling it kills the process."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        try:
            requests.write(framed(request))
            length = int.from_bytes(await answers.readexactly(LENGTH_BYTES))
            answer = pickle.loads(await answers.readexactly(length))
        except (OSError, EOFError) as error:
            self._kill()
            raise SqlError(f"DuckDB's process ended. It may use {MAX_PROCESS_BYTES:,} bytes.") from error
        except BaseException:
            self._kill()
            raise
        if isinstance(answer, OutOfMemory):
            self._kill()
        if isinstance(answer, SqlError):
            raise answer
        return answer

    async def stop(self) -> None:
        self._kill()
        await self._process.communicate()

    def _kill(self) -> None:
        self._killed = True
        with suppress(ProcessLookupError):
            self._process.kill()
