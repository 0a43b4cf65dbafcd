"""The staff of a mount: in the database that it names, or else the sample until the first import."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread

from regleta_personnel.adapters.sample import sample_staff
from regleta_personnel.application.ports import EmployeeRepository
from regleta_personnel.domain.employee import FIELDS

if TYPE_CHECKING:
    from regleta_personnel.adapters.store.repository import StoredStaff


class LocalStaff:
    fields = FIELDS
    chooses_ids = False

    def __init__(
        self, mount: str, data_dir: Path, database_url: str | None = None, *, base_dir: Path | None = None
    ) -> None:
        """A relative path in `database_url` starts at `base_dir`, or without one at `data_dir`."""
        self._mount = mount
        self._url = database_url
        self._base_dir = base_dir or data_dir
        self._default_file = data_dir / "personnel.db"
        self._sample = None if database_url else sample_staff(mount)

    @cached_property
    def store(self) -> "StoredStaff":
        """Connects to nothing yet, but raises if `database_url` cannot be used."""
        from regleta_personnel.adapters.store.database import Database
        from regleta_personnel.adapters.store.repository import StoredStaff
        from regleta_personnel.adapters.store.sqlite import Sqlite
        from regleta_personnel.adapters.store.urls import backend_at

        if self._url:
            return StoredStaff(Database(backend_at(self._url, self._mount, self._base_dir)))
        return StoredStaff(Database(Sqlite(self._default_file)))

    @property
    def place(self) -> str:
        """Where the staff is kept, with no password."""
        return self.store.database.backend.place

    async def repository(self) -> EmployeeRepository:
        """Asked on every call, since another process may import at any moment."""
        if self._sample and not await to_thread.run_sync(self._default_file.exists):
            return self._sample
        store = await self._loaded_store()
        if not await store.is_empty():
            return store
        option = "" if self._mount == "personnel" else f" --mount {self._mount}"
        notice = f"The staff store is empty. To fill it, run: regleta personnel import FILE{option}"
        return self._sample or replace(store, notice=notice)

    def serves_sample(self) -> bool:
        """It blocks."""
        return self._sample is not None and not (self._default_file.exists() and self.store.has_people())

    async def check(self) -> None:
        """Raises `PersonnelError` if the store cannot be reached."""
        await self.repository()

    def disconnect(self) -> None:
        if "store" in vars(self):
            self.store.database.backend.engine.dispose()

    async def close(self) -> None:
        await to_thread.run_sync(self.disconnect)

    async def _loaded_store(self) -> "StoredStaff":
        # Importing SQLAlchemy would hold up the event loop.
        return self.store if "store" in vars(self) else await to_thread.run_sync(lambda: self.store)
