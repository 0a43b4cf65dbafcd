"""The staff as a table that an import reads back."""

from collections.abc import Iterator, Sequence
from datetime import date

from regleta_personnel.domain.employee import EXTRA_PREFIX, PUBLIC_FIELDS, Employee

HEADERS = (*PUBLIC_FIELDS, "status", "salary", "birth_date")

ExportValue = str | float | date | None
ExportRow = Sequence[ExportValue]


def export_rows(people: Sequence[Employee], today: date) -> Iterator[ExportRow]:
    extra = sorted({header for person in people for header in person.extra})
    # With no prefix, an extra column named City or Title would come back as a field that every agent sees.
    yield [*HEADERS, *(EXTRA_PREFIX + header for header in extra)]
    for person in people:
        fields = [person.status(today) if name == "status" else getattr(person, name) for name in HEADERS]
        yield [*fields, *map(person.extra.get, extra)]
