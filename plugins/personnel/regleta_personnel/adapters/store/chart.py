"""Who reports to whom, read level by level, so that a chart costs little more than the people in it."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Text, case, cast, false, or_, select, true

from regleta_personnel.adapters.store.backend import Backend
from regleta_personnel.adapters.store.employment import Employment
from regleta_personnel.adapters.store.schema import changes, chart_breaks, search_keys, storable
from regleta_personnel.domain.organisation import MAX_CHART_PEOPLE, Branch, Chart, Line

_keys = search_keys.c


def lines_changed(connection: Connection, since: int) -> bool:
    """Whether a change after that one may have made a break, or mended one."""
    came_or_went = changes.c.action.in_(["created", "erased"])
    moved = cast(changes.c.fields, Text).contains('"manager_id"')
    found = select(changes.c.number).where(changes.c.number > since, or_(came_or_went, moved))
    return connection.scalar(found.order_by(changes.c.number).limit(1)) is not None


def find_breaks(connection: Connection, backend: Backend) -> None:
    """Fills `chart_breaks`. Only those who manage managers can be in a cycle, and they are few."""
    named = select(_keys.manager_id).where(_keys.manager_id.is_not(None)).distinct().subquery()
    managers = named.outerjoin(search_keys, _keys.id == named.c.manager_id)
    unknown = case((_keys.id.is_(None), named.c.manager_id))
    pairs = connection.execute(select(unknown, _keys.manager_id).select_from(managers).distinct()).all()
    is_senior = backend.is_one_of(_keys.id, [each for _, each in pairs if each])
    senior = connection.execute(select(_keys.id, _keys.manager_id).where(is_senior)).all()
    lines = {person: Line(manager, active=True) for person, manager in senior}
    breaks = {each for each, _ in pairs if each}.union(*Chart(lines, with_inactive=True).cycles)
    connection.execute(chart_breaks.delete())
    if breaks:
        backend.insert(connection, chart_breaks, [{"id": each} for each in breaks])


class ChartQuery:
    """The lines that one chart needs, within one snapshot."""

    def __init__(self, connection: Connection, backend: Backend, today: date, branch: Branch) -> None:
        self._connection, self._backend, self._branch = connection, backend, branch
        self._active = Employment(today).is_active
        self._visible = backend.is_none_of(_keys.id, branch.hidden) if branch.hidden else true()
        self._people = select(_keys.id, _keys.manager_id, self._active.label("active")).where(self._visible)
        self._lines: dict[str, Line] = {}

    def lines(self) -> dict[str, Line]:
        top = self._branch.top
        if top is not None and not storable(top):
            return {}
        if not self._branch.hidden:
            # Each step would read the whole table again. But hidden people can be ruled out no other way.
            self._backend.avoid(self._connection, "hashjoin", "mergejoin")
        level, above = self._roots() if top is None else self._one(top)
        room = MAX_CHART_PEOPLE
        # One level more than is shown, to count the last one's reports.
        for _ in range(self._branch.depth + 1):
            if not (shown := level[:room]):
                break
            room -= len(shown)
            level = self._reports(shown)
        if top is None and not any(line.manager_id for line in self._lines.values()):
            # One line tells a chart that is cut from data that has no managers.
            above |= self._read(self._people.where(_keys.manager_id.is_not(None)).limit(1))
        return self._lines | above

    def _one(self, top: str) -> tuple[list[str], dict[str, Line]]:
        """With the chain above them. UNION drops a row that it has seen, which is what ends a cycle."""
        chain = self._people.where(_keys.id == top).cte(recursive=True)
        above = self._read(select(chain.union(self._people.where(_keys.id == chain.c.manager_id))))
        if top not in above:
            return [], {}
        self._lines[top] = above[top]
        return [top], above

    def _roots(self) -> tuple[list[str], dict[str, Line]]:
        """With the members of every cycle."""
        breaks = self._connection.scalars(select(chart_breaks.c.id)).all()
        looping = self._read(self._people.where(self._any_of(_keys.id, breaks)))
        missing = {*breaks, *self._branch.hidden}.difference(looping)
        cycles = Chart(looping, with_inactive=True).cycles
        at_the_top = or_(
            _keys.manager_id.is_(None),
            self._any_of(_keys.manager_id, missing),
            self._any_of(_keys.id, (cycle[0] for cycle in cycles)),
        )
        level = self._through_leavers(at_the_top, may_loop=True)
        shown = true() if self._branch.with_inactive else level.selected_columns.active
        self._lines = self._read(level.where(shown).limit(MAX_CHART_PEOPLE + 1))
        return list(self._lines), {member: looping[member] for cycle in cycles for member in cycle}

    def _reports(self, managers: Sequence[str]) -> list[str]:
        """Those who are shown, in the order of their managers and then of their names."""
        reports: dict[str, list[str]] = {manager: [] for manager in managers}
        level = self._through_leavers(self._any_of(_keys.manager_id, managers), may_loop=False)
        for person, manager, active, under in self._connection.execute(level).all():
            if person not in self._lines:
                self._lines[person] = Line(manager, active)
                if active or self._branch.with_inactive:
                    reports[under].append(person)
        return [person for each in reports.values() for person in each]

    def _through_leavers(self, first: ColumnElement[bool], *, may_loop: bool) -> Select[*tuple[Any, ...]]:
        """By name: the `first`, and the reports of each one who is left out, and so on down.

        Below someone who is shown, a cycle ends at them. That spares the cost of looking for repeated rows.
        """
        people = self._people.add_columns(_keys.name_words)
        level = people.add_columns(_keys.manager_id.label("under")).where(first).cte(recursive=True)
        if not self._branch.with_inactive:
            # PostgreSQL uses the index on managers only for a text of that column's collation.
            postgres = self._connection.dialect.name == "postgresql"
            leaver = level.c.id.collate("default") if postgres else level.c.id
            below = people.add_columns(level.c.under).where(_keys.manager_id == leaver, ~level.c.active)
            level = (level.union if may_loop else level.union_all)(
                below.where(level.c.id != (self._branch.top or ""))
            )
        return select(*level.c["id", "manager_id", "active", "under"]).order_by(
            level.c.name_words, level.c.id
        )

    def _any_of(self, text: ColumnElement[str], values: Iterable[str]) -> ColumnElement[bool]:
        return self._backend.is_one_of(text, listed) if (listed := list(values)) else false()

    def _read(self, people: Select[*tuple[Any, ...]]) -> dict[str, Line]:
        return {row[0]: Line(row[1], row[2]) for row in self._connection.execute(people).all()}
