"""The organisation chart, cut to a size that an agent can read."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

from regleta_personnel.application.visit import Answer, Visit
from regleta_personnel.domain.chart import Branch, Chart, Line
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.errors import UnknownEmployee, quoted

MOST_PEOPLE = 500
MOST_LEVELS = 20
_CYCLES_NAMED = 10
_BRIEF = ("id", "name", "title", "department", "manager_id", "status")


async def org_chart(visit: Visit, top: str | None, depth: int | None, *, with_inactive: bool) -> Answer:
    top = top.strip() if top else None
    branch = Branch(top, MOST_LEVELS if depth is None else depth) if top else None
    lines = await visit.repository.reporting_lines(visit.today, branch)
    if top is not None and top not in lines:
        raise UnknownEmployee(top)
    chart = await asyncio.to_thread(Chart, lines, with_inactive=with_inactive, always=top)
    roots = [top] if top else chart.reports(None)
    shown, cut = _nearest(chart, roots, depth)
    managers = list(islice(chart.managers(top), MOST_LEVELS)) if top else []
    people = await visit.repository.get([*shown, *managers])

    def brief(person: str) -> Answer:
        visible = visit.visible(people[person])
        return {name: visible[name] for name in _BRIEF}

    def tree(person: str) -> Answer:
        reports = chart.reports(person)
        branches = [tree(report) for report in reports if report in shown]
        return brief(person) | {"direct_reports": len(reports), "reports": branches}

    return visit.noted(
        {"roots": [tree(root) for root in roots if root in shown], "managers": [*map(brief, managers)]},
        f"The chart is cut at {cut}. Ask for one manager's id, or search by manager_id." if cut else None,
        _about_no_lines(lines, top),
        _about_gaps(chart, people, shown),
        *_about_cycles([cycle for cycle in chart.cycles if not people.keys().isdisjoint(cycle)]),
    )


def _nearest(chart: Chart, roots: Sequence[str], depth: int | None) -> tuple[set[str], str | None]:
    """Who is shown, level by level, and the limit that kept others out."""
    shown: set[str] = set()
    level = roots
    for _ in range(1 + (MOST_LEVELS if depth is None else depth)):
        room = MOST_PEOPLE - len(shown)
        shown.update(level[:room])
        if len(level) > room:
            return shown, f"{MOST_PEOPLE} people"
        level = [report for person in level for report in chart.reports(person)]
    return shown, f"{MOST_LEVELS} levels" if level and depth is None else None


def _about_no_lines(lines: Mapping[str, Line], top: str | None) -> str | None:
    """Many exports have no managers, and their chief must not seem to have no reports."""
    if top is None:
        known = not lines or any(line.manager_id for line in lines.values())
        return None if known else "The data names no managers, so who reports to whom is unknown."
    if lines[top].manager_id or any(line.manager_id == top for line in lines.values()):
        return None
    return "The data names no manager for them and no reports, so their place may be unknown."


def _about_gaps(chart: Chart, people: Mapping[str, Employee], shown: set[str]) -> str | None:
    moved = sum(
        people[person].manager_id not in (None, next(chart.managers(person), None))
        for person in shown.difference(*chart.cycles)
    )
    if not moved:
        return None
    return f"Their manager has left or is unknown, so they are under the next one up, if any: {moved} shown."


def _about_cycles(cycles: Sequence[Sequence[str]]) -> list[str]:
    return [
        f"The data has a cycle of managers, cut here: {', '.join(map(quoted, cycle[:_CYCLES_NAMED]))}."
        for cycle in cycles[:_CYCLES_NAMED]
    ]
