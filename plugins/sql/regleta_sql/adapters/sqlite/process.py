"""Runs one statement in a child process whose memory is limited. This module is also that child.

The child starts for each statement, so all that it imports is from the standard library or light.
"""

import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from dataclasses import replace

from regleta_sql.adapters.sqlite.connection import Cancellation, Source
from regleta_sql.adapters.sqlite.statement import Statement
from regleta_sql.domain.errors import SqlError
from regleta_sql.domain.results import Executed

MAX_PROCESS_BYTES = 250_000_000

_OUT_OF_MEMORY = (
    f"The statement needs more than the limit of {MAX_PROCESS_BYTES:,} bytes of memory. "
    "Select fewer long values at once, or read one in parts with substr()."
)


def run_in_child(source: Source, statement: Statement, cancellation: Cancellation) -> Executed:
    """Blocks until the child has ended. Closing its input stops it, so it cannot outlive the gateway."""
    command = [sys.executable, "-P", "-m", __name__]
    try:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        ) as child:
            assert child.stdin
            assert child.stdout
            pickle.dump((source, replace(statement, own_process=True)), child.stdin)
            child.stdin.flush()
            with cancellation.calling(child.stdin.close):
                outcome: Executed | SqlError = pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise SqlError(f"The process that runs large statements failed: {error}.") from error
    if isinstance(outcome, SqlError):
        raise outcome
    return outcome


def _serve() -> None:
    source, statement = pickle.load(sys.stdin.buffer)
    cancellation = Cancellation()
    threading.Thread(target=_stop_with_parent, args=(cancellation, statement.writes), daemon=True).start()
    _limit_memory()
    outcome: Executed | SqlError
    try:
        outcome = source.run(statement.run, cancellation, writing=statement.writes)
    except SqlError as error:
        outcome = error
    except MemoryError:
        outcome = SqlError(_OUT_OF_MEMORY)
    with suppress(BrokenPipeError), sys.stdout.buffer as parent:
        pickle.dump(outcome, parent)


def _stop_with_parent(cancellation: Cancellation, writes: bool) -> None:
    os.read(sys.stdin.fileno(), 1)
    if not writes:
        os._exit(0)
    # A writer that died would leave a journal, which read-only connections cannot roll back.
    cancellation.request()


def _limit_memory() -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA hard_heap_limit = {MAX_PROCESS_BYTES}")
    if sys.platform == "linux":
        import resource

        # This counts Python's copy of a row too. It fails only where the limit is lower already.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))


if __name__ == "__main__":
    _serve()
