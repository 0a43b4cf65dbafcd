"""Tells a staff store that has been lost from one that is yet to be filled."""

import logging
from pathlib import Path
from typing import Any, Protocol

from regleta import RegletaError
from regleta_personnel.domain.employee import PersonnelError

_HAS_HAD_STAFF = "has-had-staff"

logger = logging.getLogger(__name__)


class Memory(Protocol):
    """Kept by the gateway, so that it outlives the mount's folder and database."""

    def recall(self, name: str) -> Any: ...

    def remember(self, name: str, value: object) -> None: ...


class LossGuard:
    """Its methods block. With no `memory` it guards nothing, for a store that holds only a history."""

    def __init__(self, memory: Memory | None, import_command: str) -> None:
        self._memory = memory
        self._import_command = import_command
        self._has_seen_staff = False
        self._is_saved = False

    def note_staff(self) -> None:
        self._has_seen_staff = True
        if self._memory is None or self._is_saved:
            return
        try:
            if not self._memory.recall(_HAS_HAD_STAFF):
                self._memory.remember(_HAS_HAD_STAFF, True)
            self._is_saved = True
        except RegletaError as error:
            logger.warning("Cannot record yet that the staff store has been filled. %s", error)

    def refuse_if_lost(self, location: str, file: Path | None) -> None:
        """For a store that turns out to be missing or empty."""
        if self._memory is None:
            return
        if file and _outlived_by_its_lock(file):
            self.note_staff()
        try:
            had_staff = self._has_seen_staff or self._memory.recall(_HAS_HAD_STAFF)
        except RegletaError as error:
            raise PersonnelError(f"The staff store is empty, and may have been lost. {error}") from error
        if had_staff:
            raise PersonnelError(
                f"This mount has had real staff, but its store ({location}) is missing or empty. "
                f"Restore it from a backup, or start again with a full list: {self._import_command}"
            )


def _outlived_by_its_lock(file: Path) -> bool:
    """The trace of a store that was lost before the gateway knew of it. A file predates its lock."""
    lock = file.with_name(f"{file.name}-lock")
    if not lock.exists():
        return False
    return not file.exists() or (not file.stat().st_size and file.stat().st_mtime > lock.stat().st_mtime)
