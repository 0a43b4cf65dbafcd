"""A gateway that dropped its audit rows would look quicker than it is."""

import sqlite3
from contextlib import closing

from benchmarks.bench import BenchError
from benchmarks.servers import Program, Server

_COUNT = "SELECT count(*), total(outcome = 'ok') FROM regleta_audit WHERE method = 'tools/call'"


def check_audit(program: Program, stopped: Server) -> None:
    """Each answered call has its row. A call that was sent and not waited for may have one too."""
    with closing(sqlite3.connect(program.folder / ".regleta/regleta.db")) as store:
        rows, succeeded = store.execute(_COUNT).fetchone()
    if succeeded < stopped.calls_answered or rows > stopped.calls_sent:
        raise BenchError(
            f"{stopped.name} answered {stopped.calls_answered} of {stopped.calls_sent} calls, "
            f"but its audit has {rows} rows, of which {succeeded:.0f} are ok."
        )
