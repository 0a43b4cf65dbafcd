"""`Employee`'s rules of who works here on a day, as conditions on `search_keys`."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, case, or_, true

from regleta_personnel.adapters.store.schema import search_keys

_keys = search_keys.c


@dataclass(frozen=True)
class Employment:
    """As one caller knows it. No condition is ever NULL, so each may be negated.

    A query that reads `left_on` or `active_until` in any other way may give away a planned leaving date.
    """

    today: date
    sensitive: bool = False
    """If not, a leaving date that is still to come is as if it had never been recorded."""

    @property
    def left_on(self) -> ColumnElement[Any]:
        return _keys.left_on if self.sensitive else case((_keys.left_on <= self.today, _keys.left_on))

    @property
    def is_active(self) -> ColumnElement[bool]:
        return self.employed_on(self.today)

    @property
    def has_left(self) -> ColumnElement[bool]:
        return _keys.active_until < self.today

    @property
    def is_yet_to_start(self) -> ColumnElement[bool]:
        return and_(~_hired_by(self.today), ~self.has_left)

    @property
    def left_on_unknown_day(self) -> ColumnElement[bool]:
        return and_(self.has_left, self.left_on.is_(None))

    def employed_on(self, day: date) -> ColumnElement[bool]:
        if day >= self.today:
            last_known = day if self.sensitive else min(day, self.today + timedelta(days=1))
            return and_(_hired_by(day), _keys.active_until >= last_known)
        # A stated status ends `active_until` on no particular day, so the leaving date says when.
        left_since = and_(self.left_on.is_not(None), _keys.left_on >= day)
        return and_(_hired_by(day), or_(_keys.active_until >= day, left_since))


def _hired_by(day: date) -> ColumnElement[bool]:
    return (_keys.hired_on > day).is_not(true())
