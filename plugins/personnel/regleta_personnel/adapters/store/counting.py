"""`Headcount.of` in SQL."""

from collections import Counter

from sqlalchemy import ColumnElement, Connection, and_, case, false, func, or_, select, true

from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.schema import employees
from regleta_personnel.domain.headcount import Count, ExtraColumn, Headcount, Value

_person = employees.c


def count(connection: Connection, backend: Backend, headcount: Headcount) -> Count:
    visible = [backend.is_none_of(_person.id, headcount.hidden)] if headcount.hidden else []
    employed = _employed(headcount)
    undated_leaver = and_(_person.stated_status == "inactive", _person.left_on.is_(None))
    total, without_hire_date, without_leaving_date = connection.execute(
        select(
            func.count().filter(employed),
            func.count().filter(_person.hired_on.is_(None), employed),
            func.count().filter(undated_leaver),
        ).where(*visible)
    ).one()
    by_value: dict[Value, int]
    match headcount.by:
        case None:
            by_value = {None: total} if total else {}
        case ExtraColumn(header):
            # SQLite's JSON paths cannot name every header.
            extras = connection.scalars(select(_person.extra).where(employed, *visible))
            by_value = Counter(extra.get(header) for extra in extras)
        case field:
            groups = select(_person[field], func.count()).where(employed, *visible).group_by(_person[field])
            by_value = {value: people for value, people in connection.execute(groups)}  # noqa: C416
    return Count(by_value, without_hire_date, without_leaving_date)


def _employed(headcount: Headcount) -> ColumnElement[bool]:
    day = headcount.on
    not_yet_left = case(
        (_person.stated_status == "active", true()),
        (_person.stated_status == "inactive", _person.left_on >= day if day < headcount.today else false()),
        else_=or_(_person.left_on.is_(None), _person.left_on >= day, _person.hired_on > _person.left_on),
    )
    return and_(or_(_person.hired_on.is_(None), _person.hired_on <= day), not_yet_left)
