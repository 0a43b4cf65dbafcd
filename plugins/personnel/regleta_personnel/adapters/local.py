"""The staff of a mount: in the database that it names, or else a fictional sample until the first import."""

import asyncio
import csv
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from anyio import CancelScope, to_thread

from regleta_personnel.adapters.loss import LossGuard, Memory
from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.counting import Roll
from regleta_personnel.domain.employee import FIELDS, Employee, PersonnelError
from regleta_personnel.domain.history import HistoryPage, HistoryQuery
from regleta_personnel.domain.organisation import Branch, Line
from regleta_personnel.domain.search import Filters, Matches, Search
from regleta_personnel.domain.timeline import Record, View, records_without_history

if TYPE_CHECKING:
    from regleta_personnel.adapters.store import StoredStaff

logger = logging.getLogger(__name__)

_PREPARATION_DELAY = 1
"""Seconds, so that the gateway's start and a single `regleta call` go first."""
_PAUSE_AFTER_FAILURE = 600


class LocalStaff:
    fields = FIELDS
    chooses_ids = False

    def __init__(
        self,
        mount: str,
        data_dir: Path,
        database_url: str | None = None,
        *,
        base_dir: Path | None = None,
        memory: Memory | None = None,
    ) -> None:
        """A relative path in `database_url` starts at `base_dir`, or without one at `data_dir`.

        With a `memory`, a store that has had staff fails once it is missing or empty.
        """
        self._guard = LossGuard(memory, _import_command(mount))
        self._mount = mount
        self._url = database_url
        self._base_dir = base_dir or data_dir
        self._default_file = data_dir / "personnel.db"
        self._sample = None if database_url else _sample_staff(mount)
        self._preparing: tuple[asyncio.Task[None], CancelScope] | None = None

    @cached_property
    def store(self) -> "StoredStaff":
        """Connects to nothing yet, but raises if `database_url` cannot be used."""
        from regleta_personnel.adapters.store import open_store

        return open_store(self._url, self._mount, self._base_dir, self._default_file, self._guard)

    @property
    def location(self) -> str:
        """Where the staff is kept, with no password."""
        return self.store.database.backend.location

    async def repository(self) -> EmployeeRepository:
        """Asked on every call, since another process may import at any moment."""
        if self._sample is not None and await to_thread.run_sync(self._has_no_file_yet):
            return self._sample
        store = await self._loaded_store()
        if not await store.is_empty():
            return store
        notice = f"The staff store is empty. To fill it, run: {_import_command(self._mount)}"
        return self._sample or replace(store, notice=notice)

    def serves_sample(self) -> bool:
        """It blocks."""
        return self._sample is not None and (self._has_no_file_yet() or not self.store.is_filled())

    async def check(self) -> None:
        """Raises `PersonnelError` if the store cannot be reached, or has been lost.

        The gateway asks at its start and every few seconds, so this also keeps the records ready to count.
        """
        has_staff = await self.repository() is vars(self).get("store")
        if has_staff and (self._preparing is None or self._preparing[0].done()):
            # The thread that reads can see a scope's cancellation, but not a task's.
            scope = CancelScope()
            self._preparing = asyncio.create_task(self._prepare(scope)), scope

    def disconnect(self) -> None:
        if "store" in vars(self):
            self.store.database.backend.engine.dispose()

    async def close(self) -> None:
        if self._preparing:
            task, scope = self._preparing
            scope.cancel()
            await asyncio.wait([task])
        await to_thread.run_sync(self.disconnect)

    async def _prepare(self, scope: CancelScope) -> None:
        with scope:
            await asyncio.sleep(_PREPARATION_DELAY)
            try:
                await self.store.records(View(datetime.now().astimezone().date()))
            except Exception as error:
                # Any other error's text may quote a stored value.
                cause = error if isinstance(error, PersonnelError) else type(error).__name__
                logger.warning("Mount %s could not read its staff for counting: %s", self._mount, cause)
                await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    def _has_no_file_yet(self) -> bool:
        if self._default_file.exists():
            return False
        self._guard.refuse_if_lost(str(self._default_file), self._default_file)
        return True

    async def _loaded_store(self) -> "StoredStaff":
        # Importing SQLAlchemy would hold up the event loop.
        return self.store if "store" in vars(self) else await to_thread.run_sync(lambda: self.store)


@dataclass(frozen=True)
class StaffInMemory:
    """Answers by the domain's own rules, which the store's SQL is tested against. It is read-only."""

    people: Sequence[Employee]
    notice: str | None = None
    fields = FIELDS

    async def get(self, ids: Collection[str]) -> Mapping[str, Employee]:
        return {person.id: person for person in self.people if person.id in ids}

    async def ids(self) -> frozenset[str]:
        return frozenset(person.id for person in self.people)

    async def search(self, search: Search) -> Matches:
        return search.among(self.people)

    async def records(self, view: View) -> Sequence[Record]:
        return records_without_history(self.people, view)

    async def roll(self, today: date, hidden: Collection[str] = ()) -> Roll:
        return Roll.of(self.people, today, hidden)

    async def matching(self, filters: Filters) -> Collection[str]:
        return {person.id for person in self.people if filters.matches(person)}

    async def reporting_lines(self, today: date, branch: Branch) -> Mapping[str, Line]:
        everyone = Search(today=today, status=None, hidden=branch.hidden, limit=len(self.people))
        by_name = everyone.among(self.people).page
        return {person.id: Line(person.manager_id, person.status(today) == "active") for person in by_name}

    async def changes(self, query: HistoryQuery) -> HistoryPage:
        return HistoryPage([], 0, {})

    async def create(self, *_change: object, **_named: object) -> NoReturn:
        raise PersonnelError("The sample is read-only.")

    update = deactivate = create


def _sample_staff(mount: str) -> StaffInMemory:
    notice = f"This is a fictional sample. To serve your own staff, run: {_import_command(mount)}"
    with Path(__file__).with_name("fictional_staff.csv").open(encoding="utf-8", newline="") as file:
        return StaffInMemory([_employee(row) for row in csv.DictReader(file)], notice)


def _employee(row: dict[str, str]) -> Employee:
    values: dict[str, Any] = {name: text for name, text in row.items() if text}
    for name in values.keys() & {"hired_on", "left_on", "birth_date"}:
        values[name] = date.fromisoformat(values[name])
    values["salary"] = float(values["salary"])
    extra = {"contract": values.pop("contract")}
    return Employee(**values, extra=extra)


def _import_command(mount: str) -> str:
    return "regleta personnel import FILE" + ("" if mount == "personnel" else f" --mount {mount}")
