"""What every suite is given."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Case = TypeVar("Case")
Sample = TypeVar("Sample")


class BenchError(Exception):
    """The run cannot give a figure worth reading."""


@dataclass(frozen=True)
class Bench:
    scratch: Path
    rounds: int
    seconds: int
    # Where a suite that has a chart draws it.
    chart: Path | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def interleave(
        self, cases: Iterable[Case], measure: Callable[[Case], Sample]
    ) -> dict[Case, list[Sample]]:
        """The cases take turns, so that a busy spell on the machine falls on all of them."""
        samples: dict[Case, list[Sample]] = {case: [] for case in cases}
        for _ in range(self.rounds):
            for case, taken in samples.items():
                taken.append(measure(case))
        return samples
