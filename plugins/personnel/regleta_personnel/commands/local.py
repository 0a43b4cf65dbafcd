"""A mount's own store, for the length of a command."""

from collections.abc import Iterator
from contextlib import contextmanager

from regleta import MountContext, RegletaError
from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.domain.errors import PersonnelError
from regleta_personnel.settings import Settings


@contextmanager
def local_staff(context: MountContext[Settings], outcome: str) -> Iterator[LocalStaff]:
    """An expected failure ends the command, with `outcome` before its cause."""
    try:
        staff = LocalStaff(
            context.name, context.data_dir, context.settings.database, base_dir=context.base_dir
        )
        try:
            yield staff
        finally:
            staff.disconnect()
    except PersonnelError as error:
        raise RegletaError(f"{outcome} {error}") from error


def require_local_source(context: MountContext[Settings]) -> None:
    if context.settings.source != "local":
        raise PersonnelError(
            f'The mount {context.name} has source = "{context.settings.source}", so its staff is in the '
            'backend. Files go in and out of a mount with source = "local".'
        )
