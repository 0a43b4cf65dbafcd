"""Reporting lines in SQL: everyone's, or only those that one person's chart needs."""

from datetime import date

from sqlalchemy import CTE, Connection, Integer, case, literal_column, select, union

from regleta_personnel.adapters.store.schema import search_keys
from regleta_personnel.adapters.store.storable import storable
from regleta_personnel.domain.chart import Branch, Line

_keys = search_keys.c


def reporting_lines(connection: Connection, today: date, branch: Branch | None) -> dict[str, Line]:
    lines = select(_keys.id, _keys.manager_id, _keys.active_until >= today)
    if branch is not None:
        if not storable(branch.top):
            return {}
        below = _below(branch, today, connection.dialect.name)
        near = union(select(_above(branch.top).c.id), select(below.c.id))
        lines = lines.where(_keys.id.in_(near))
    rows = connection.execute(lines.order_by(_keys.name_words, _keys.id)).all()
    return {person: Line(manager, active) for person, manager, active in rows}


def _above(top: str) -> CTE:
    """UNION drops a row that it has seen, which is what ends a cycle."""
    people = select(_keys.id, _keys.manager_id).where(_keys.id == top).cte("above", recursive=True)
    return people.union(select(_keys.id, _keys.manager_id).where(_keys.id == people.c.manager_id))


def _below(branch: Branch, today: date, dialect: str) -> CTE:
    """One level more than is asked for, to count the last one's reports. A leaver takes no level."""
    start = select(_keys.id, literal_column("0", Integer).label("level")).where(_keys.id == branch.top)
    people = start.cte("below", recursive=True)
    level = people.c.level + case((_keys.active_until >= today, 1), else_=0)
    # PostgreSQL uses the index on managers only for a text of that column's collation.
    manager = people.c.id.collate("default") if dialect == "postgresql" else people.c.id
    reports = select(_keys.id, level).where(_keys.manager_id == manager, people.c.level <= branch.depth)
    return people.union(reports)
