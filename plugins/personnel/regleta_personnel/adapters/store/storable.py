"""Text that a database cannot hold: a NUL, or half of a surrogate pair."""

import re
from collections.abc import Iterator

from regleta_personnel.domain.employee import PUBLIC_FIELDS, Employee
from regleta_personnel.domain.errors import PersonnelError, quoted

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> bool:
    return _UNSTORABLE.search(text) is None


def mended(text: str) -> str:
    """For a label, such as a file's name, which is no reason to refuse a change."""
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def check_storable(old: Employee | None, new: Employee) -> None:
    for field in _faulty_fields(new):
        # A fault that is stored already must not stop a change to another field.
        if old is None or getattr(old, field) != getattr(new, field):
            raise PersonnelError(
                f"The {field} of employee {quoted(new.id)} has a NUL or a lone surrogate, which is not text."
            )


def _faulty_fields(person: Employee) -> Iterator[str]:
    for field in PUBLIC_FIELDS:
        if isinstance(value := getattr(person, field), str) and not storable(value):
            yield field
    if not storable("".join([*person.extra, *person.extra.values()])):
        yield "extra"
