"""The tools that count, with the types of their arguments and answers."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Literal, NotRequired, Unpack, cast

from pydantic import Field
from typing_extensions import TypedDict

from regleta_personnel.application import counting
from regleta_personnel.application.access import SENSITIVE_SCOPE, Access
from regleta_personnel.domain.counting import Measure
from regleta_personnel.domain.search import Filters
from regleta_personnel.server.filters import FilterArguments, filters_of
from regleta_personnel.server.schemas import Day, Text

Grouping = Annotated[
    Text | None,
    Field(
        description=f"One of: {', '.join(counting.PUBLIC_GROUPINGS)}. "
        f"With the scope {SENSITIVE_SCOPE}, also salary, birth_year or extra.COLUMN"
    ),
]
StatusChoice = Annotated[
    Literal["active", "inactive", "all"] | None,
    Field(description="By default active, or all with left_from or left_to"),
]


class _InUnit(TypedDict):
    currency: NotRequired[str | None]
    pay_period: NotRequired[str | None]


class _Group(_InUnit):
    value: str | int | float | None


class _Defined(TypedDict):
    definition: str
    note: NotRequired[str]


class CountGroup(_Group):
    count: int


class HeadcountAnswer(_Defined):
    total: int
    groups: list[CountGroup]
    on: date


class _Figures(TypedDict):
    count: int
    mean: float | None
    median: float | None
    min: float | None
    max: float | None


class StatisticsGroup(_Group, _Figures):
    pass


class StatisticsAnswer(_Figures, _InUnit, _Defined):
    groups: list[StatisticsGroup]


class _Flow(TypedDict):
    hired: int
    left: int
    rate: float | None
    average_headcount: float


class TurnoverGroup(_Group, _Flow):
    pass


class TurnoverAnswer(_Flow, _Defined):
    groups: list[TurnoverGroup]


@dataclass(frozen=True)
class CountingHandlers:
    access: Callable[[], AbstractAsyncContextManager[Access]]

    async def headcount(
        self,
        by: Grouping = None,
        on: Annotated[Day | None, Field(description="Any day; by default, today")] = None,
        status: StatusChoice = None,
        **filters: Unpack[FilterArguments],
    ) -> HeadcountAnswer:
        """Count the people employed on a day, those who have left since included, in all and by group."""
        async with self.access() as access:
            asked = _with_status(filters_of(access, filters), status or ("active" if on else None))
            return cast(HeadcountAnswer, await counting.headcount(access, asked, by, on))

    async def statistics(
        self,
        measure: Annotated[Measure, Field(description=f"salary and age need the scope {SENSITIVE_SCOPE}")],
        by: Grouping = None,
        status: StatusChoice = None,
        **filters: Unpack[FilterArguments],
    ) -> StatisticsAnswer:
        """Get the mean (average), median, lowest and highest pay, tenure, age or managers' direct reports."""
        async with self.access() as access:
            asked = _with_status(filters_of(access, filters), status)
            return cast(StatisticsAnswer, await counting.statistics(access, asked, measure, by))

    async def turnover(
        self,
        start: Annotated[Day, Field(description="The period's first day")],
        end: Annotated[Day, Field(description="Its last day")],
        by: Grouping = None,
        **filters: Unpack[FilterArguments],
    ) -> TurnoverAnswer:
        """Count who was hired and who left in a period, with the rate of staff turnover (attrition)."""
        async with self.access() as access:
            answer = await counting.turnover(access, filters_of(access, filters), start, end, by)
            return cast(TurnoverAnswer, answer)


def _with_status(filters: Filters, status: StatusChoice) -> Filters:
    """By the search's default, so that a count is the total of the same search."""
    status = status or ("all" if filters.left_from or filters.left_to else "active")
    return replace(filters, status=None if status == "all" else status)
