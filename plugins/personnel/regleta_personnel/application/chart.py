"""The org chart: who is shown, and what an agent must know of those who are not."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

from regleta_personnel.application.access import Access, Answer
from regleta_personnel.domain.employee import Employee, UnknownEmployee, quoted
from regleta_personnel.domain.organisation import MAX_CHART_PEOPLE, Branch, Chart, Line

MAX_LEVELS = 20
_CYCLES_NAMED = 10
_BRIEF = ("id", "name", "title", "department", "manager_id", "status")


async def org_chart(access: Access, top: str | None, depth: int | None, *, with_inactive: bool) -> Answer:
    """Cut to a size that an agent can read."""
    top = top.strip() if top else None
    branch = Branch(top, MAX_LEVELS if depth is None else depth, with_inactive)
    lines = await access.repository.reporting_lines(access.today, branch)
    if top is not None and top not in lines:
        raise UnknownEmployee(top)
    chart = await asyncio.to_thread(Chart, lines, with_inactive=with_inactive, always=top)
    roots = [top] if top else chart.reports(None)
    shown, cut = _nearest(chart, roots, depth)
    managers = list(islice(chart.managers(top), MAX_LEVELS)) if top else []
    people = await access.repository.get([*shown, *managers])

    def brief(person: str) -> Answer:
        visible = access.public(people[person])
        return {name: visible[name] for name in _BRIEF}

    def tree(person: str) -> Answer:
        reports = chart.reports(person)
        branches = [tree(report) for report in reports if report in shown]
        return brief(person) | {"direct_reports": len(reports), "reports": branches}

    return access.with_note(
        {"roots": [tree(root) for root in roots if root in shown], "managers": [*map(brief, managers)]},
        f"The chart is cut at {cut}. Ask for one manager's id, or search by manager_id." if cut else None,
        _no_managers_note(lines, top),
        _missing_manager_note(chart, people, shown),
        *_cycle_notes([cycle for cycle in chart.cycles if not people.keys().isdisjoint(cycle)]),
    )


def _nearest(chart: Chart, roots: Sequence[str], depth: int | None) -> tuple[set[str], str | None]:
    """Who is shown, level by level, and the limit that kept others out."""
    shown: set[str] = set()
    level = roots
    for _ in range(1 + (MAX_LEVELS if depth is None else depth)):
        room = MAX_CHART_PEOPLE - len(shown)
        shown.update(level[:room])
        if len(level) > room:
            return shown, f"{MAX_CHART_PEOPLE} people"
        level = [report for person in level for report in chart.reports(person)]
    return shown, f"{MAX_LEVELS} levels" if level and depth is None else None


def _no_managers_note(lines: Mapping[str, Line], top: str | None) -> str | None:
    """Many exports have no managers, and their chief must not seem to have no reports."""
    if top is None:
        known = not lines or any(line.manager_id for line in lines.values())
        return None if known else "The data names no managers, so who reports to whom is unknown."
    if lines[top].manager_id or any(line.manager_id == top for line in lines.values()):
        return None
    return "The data names no manager for them and no reports, so their place may be unknown."


def _missing_manager_note(chart: Chart, people: Mapping[str, Employee], shown: set[str]) -> str | None:
    moved = sum(
        people[person].manager_id not in (None, next(chart.managers(person), None))
        for person in shown.difference(*chart.cycles)
    )
    if not moved:
        return None
    return f"Their manager is inactive or unknown, so they are under the next one up, if any: {moved} shown."


def _cycle_notes(cycles: Sequence[Sequence[str]]) -> list[str]:
    return [
        f"The data has a cycle of managers, cut here: {', '.join(map(quoted, cycle[:_CYCLES_NAMED]))}."
        for cycle in cycles[:_CYCLES_NAMED]
    ]
