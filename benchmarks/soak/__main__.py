"""Soaks two replicas. Exits 1 if a target is missed, and 2 if the run could not be finished."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, BenchError
from benchmarks.report import machine
from benchmarks.soak.run import run


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=10, help="how long the load lasts (10)")
    minutes = parser.parse_args().minutes
    if minutes < 1:
        parser.error("--minutes is at least 1")

    print(machine(), flush=True)
    with tempfile.TemporaryDirectory(prefix="regleta-soak-") as scratch:
        try:
            report = run(Bench(Path(scratch), rounds=1, seconds=minutes * 60))
        except BenchError as error:
            print(error, file=sys.stderr)
            return 2
    print(f"\n{report}")
    return 0 if all(target.met for target in report.targets) else 1


sys.exit(main())
