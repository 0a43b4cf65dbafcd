"""Strains one gateway, then soaks two replicas.

Exits 1 if a target is missed, and 2 if the run could not be finished.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, BenchError
from benchmarks.report import machine
from benchmarks.soak.run import run
from benchmarks.soak.strain import strain

_PARTS = {"strain": strain, "replicas": run}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=10, help="how long the load lasts (10)")
    parser.add_argument("--only", choices=_PARTS, help="run one of the two parts")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("--minutes is at least 1")

    print(machine(), flush=True)
    all_met = True
    with tempfile.TemporaryDirectory(prefix="regleta-soak-") as scratch:
        for part in [options.only] if options.only else _PARTS:
            try:
                report = _PARTS[part](Bench(Path(scratch), rounds=1, seconds=options.minutes * 60))
            except BenchError as error:
                print(error, file=sys.stderr)
                return 2
            print(f"\n{report}", flush=True)
            all_met &= all(target.met for target in report.targets)
    return 0 if all_met else 1


sys.exit(main())
