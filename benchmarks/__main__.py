"""Runs the suites. Exits 1 if a target is missed, and 2 if a run could not be measured."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks import suites
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, machine

CHART = Path(__file__).parents[1] / "docs/performance.svg"


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"{', '.join(names)}; by default, all")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each server (5)")
    parser.add_argument("--seconds", type=int, default=1, help="load in one turn (1)")
    parser.add_argument(
        "--chart",
        type=Path,
        nargs="?",
        const=CHART,
        help="where `calls` draws its chart (docs/performance.svg)",
    )
    options = parser.parse_args()
    if unknown := set(options.suite) - set(names):
        parser.error(f"there is no suite {min(unknown)!r}; choose from {', '.join(names)}")
    if min(options.rounds, options.seconds) < 1:
        parser.error("--rounds and --seconds are at least 1")

    print(machine(), flush=True)
    all_met = True
    with tempfile.TemporaryDirectory(prefix="regleta-bench-") as scratch:
        bench = Bench(Path(scratch), options.rounds, options.seconds, options.chart)
        for name in options.suite or names:
            report: Report = importlib.import_module(f"{suites.__name__}.{name}").run(bench)
            print(f"\n{report}", flush=True)
            all_met &= all(target.met for target in report.targets)
    return 0 if all_met else 1


try:
    sys.exit(main())
except BenchError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
