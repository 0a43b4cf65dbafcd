"""Questions to the history of changes, and how much of a change a caller may see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from regleta_personnel.domain.editing import Change
from regleta_personnel.domain.employee import EXTRA_PREFIX, PUBLIC_FIELDS

PUBLIC_CHANGES = (
    *(name for name in PUBLIC_FIELDS if name != "id"),
    "status",
    "department_name",
    "title_name",
)
"""The fields whose changes need no scope. Any other is sensitive."""


@dataclass(frozen=True, kw_only=True)
class HistoryQuery:
    employee_id: str | None = None
    field: str | None = None
    """`extra` stands for every extra column."""
    since: date | None = None
    today: date = date.min
    """Without `sensitive`, a leaving that was recorded in advance shows once its day has come."""
    sensitive: bool = False
    hidden: frozenset[str] = frozenset()
    offset: int = 0
    limit: int

    def narrowed(self, change: Change, left_on: date | None = None) -> Change:
        """With only the fields that were asked for and may be seen. `left_on` is the person's latest."""
        passed = left_on if left_on and left_on <= self.today else None
        fields = change.fields if self.sensitive else public_fields(change, passed)
        asked = {name: pair for name, pair in fields.items() if self.field in (None, name, field_of(name))}
        return replace(change, fields=asked)


class HistoryPage(NamedTuple):
    changes: Sequence[Change]
    """The newest first."""
    total: int
    names: Mapping[str, str | None]
    """By id, as they are today."""
    caveat: str | None = None


def field_of(name: str) -> str:
    return "extra" if name.startswith(EXTRA_PREFIX) else name


def public_fields(change: Change, left_on: date | None = None) -> dict[str, tuple[str | None, str | None]]:
    known = change.without_planned_leaving(left_on)
    return {name: pair for name, pair in known.fields.items() if name in PUBLIC_CHANGES} if known else {}
