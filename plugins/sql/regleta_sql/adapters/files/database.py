"""The `Database` port on data files. Queries run in child processes, which are kept for the next."""

from importlib.metadata import version
from pathlib import Path

import anyio

from regleta_sql.adapters.files.folder import Folder, Snapshot
from regleta_sql.adapters.files.process import Child, Query
from regleta_sql.adapters.slots import Slots
from regleta_sql.domain.errors import SqlError, UnknownName
from regleta_sql.domain.results import Executed, Limits, Params, QueryResult
from regleta_sql.domain.schema import Dialect, Hidden, Schema

_MAX_PROCESSES = 4
_PING_SECONDS = 1
_READ_ONLY = "Data files are read-only. Remove `writable`."


class FilesDatabase:
    def __init__(self, path: Path, hidden: Hidden, *, writable: bool) -> None:
        """Raises ImportError without the extra."""
        if writable:
            raise SqlError(_READ_ONLY)
        version("python-calamine")
        self.dialect = Dialect(f"DuckDB {version('duckdb')}")
        self._folder = Folder(path.absolute(), hidden)
        self._slots = Slots(_MAX_PROCESSES)
        self._idle: list[Child] = []
        self._children: set[Child] = set()

    async def close(self) -> None:
        self._idle.clear()
        while self._children:
            await self._children.pop().stop()
        await self._folder.close()

    async def ping(self) -> None:
        # A file that is still loading is not down.
        with anyio.move_on_after(_PING_SECONDS):
            await self._folder.current()

    async def query(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        return await self._run(sql, params, limits, explain=False)

    async def explain(self, sql: str, params: Params, limits: Limits) -> QueryResult:
        if not limits.may_see_rows:
            # The planner drops a filter that no value passes.
            raise SqlError("Refused: DuckDB's plans tell of the values, and query is not allowed to you.")
        return await self._run(sql, params, limits, explain=True)

    async def execute(self, sql: str, params: Params, limits: Limits) -> Executed:
        raise SqlError(_READ_ONLY)

    async def schema(self) -> Schema:
        return Schema(self.dialect, tuple((await self._servable()).tables))

    async def table_names(self) -> list[tuple[str, str]]:
        return (await self._folder.current()).names

    async def column_names(self) -> list[tuple[str, str, str]]:
        return (await self._folder.current()).columns

    async def excess_privileges(self, *, writable: bool) -> list[str]:
        """Files have no roles."""
        return []

    async def _servable(self) -> Snapshot:
        snapshot = await self._folder.current()
        # The next health check would come too late for a file whose hidden column has a new heading.
        if not snapshot.hides_what_it_names:
            raise SqlError(
                "Nothing is served, because the mount's `hide` or `hide_columns` setting does not match its "
                "files. An admin can see why with `regleta check`."
            )
        return snapshot

    async def _run(self, sql: str, params: Params, limits: Limits, *, explain: bool) -> QueryResult:
        async with self._slots.held():
            snapshot = await self._servable()
            try:
                return await self._ask(Query(snapshot.databases, sql, params, limits, explain))
            except UnknownName as error:
                name = error.name.lower().removeprefix("main.")
                for table in snapshot.tables:
                    if error.kind == "table" and table.problem and table.name.lower() == name:
                        raise SqlError(f"The table {table.name} cannot be read: {table.problem}") from error
                raise

    async def _ask(self, query: Query) -> QueryResult:
        for ended in [child for child in self._idle if not child.usable]:
            self._idle.remove(ended)
            self._children.discard(ended)
        child = self._idle.pop() if self._idle else await Child.start()
        self._children.add(child)
        try:
            result: QueryResult = await child.ask(query)
            return result
        finally:
            if child.usable:
                self._idle.append(child)
            elif child in self._children:
                self._children.remove(child)
                with anyio.CancelScope(shield=True):
                    await child.stop()
