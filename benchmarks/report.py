"""A suite's figures and targets, as Markdown tables."""

import os
import platform
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    at_most: float

    @property
    def met(self) -> bool:
        return self.measured <= self.at_most


@dataclass(frozen=True)
class Floor:
    """A target to reach, where a `Target` is one to stay under."""

    name: str
    measured: float
    at_least: float

    @property
    def met(self) -> bool:
        return self.measured >= self.at_least


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Report:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    targets: Sequence[Target | Floor]
    more_tables: Sequence[Table] = ()

    def __str__(self) -> str:
        parts = [f"### {self.title}", _table(self.columns, self.rows)]
        parts += [_table(table.columns, table.rows) for table in self.more_tables]
        floors = [_verdict(each, each.at_least) for each in self.targets if isinstance(each, Floor)]
        ceilings = [_verdict(each, each.at_most) for each in self.targets if isinstance(each, Target)]
        for bound, verdicts in (("At least", floors), ("At most", ceilings)):
            if verdicts:
                parts.append(_table(("Target", "Measured", bound, "Met"), verdicts))
        return "\n\n".join(parts)


def spread(values: Sequence[float], decimals: int = 0) -> str:
    """The median, then the least and the greatest."""
    least, middle, most = (f"{pick(values):,.{decimals}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({least} to {most})"


def machine() -> str:
    return (
        f"Regleta {version('regleta')}, mcp {version('mcp')}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load average {os.getloadavg()[0]:.1f} at the start."
    )


def _verdict(target: Target | Floor, bound: float) -> tuple[str, ...]:
    return target.name, f"{target.measured:.3g}", f"{bound:.3g}", "yes" if target.met else "NO"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, cells)) for cells in zip(columns, *rows, strict=True)]
    lines = (columns, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
