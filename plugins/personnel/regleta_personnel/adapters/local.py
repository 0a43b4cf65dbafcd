"""The staff of a mount: the sample until the first import, and from then on only what was imported."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread

from regleta_personnel.adapters.sample import sample_staff
from regleta_personnel.application.ports import EmployeeRepository

if TYPE_CHECKING:
    from regleta_personnel.adapters.store.repository import StoredStaff


class LocalStaff:
    def __init__(self, mount: str, data_dir: Path) -> None:
        self.path = data_dir / "personnel.db"
        self._sample = sample_staff(mount)

    @cached_property
    def store(self) -> "StoredStaff":
        from regleta_personnel.adapters.store.database import Database
        from regleta_personnel.adapters.store.repository import StoredStaff

        return StoredStaff(Database(self.path))

    async def repository(self) -> EmployeeRepository:
        """Asked on every call, since another process may import at any moment."""
        imported = await to_thread.run_sync(lambda: self.path.exists() and not self.store.is_empty())
        return self.store if imported else self._sample
