"""Redaction's detectors: how fast they read, and what they take from real tables. No gateway runs."""

import csv
import json
import random
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from statistics import median
from typing import Any, get_args

from benchmarks.bench import Bench
from benchmarks.manuals import data_path
from benchmarks.report import Floor, Report, Table, Target, spread
from regleta.features.guard.redaction.detectors import Detectors
from regleta.settings.tables import Sensitive

Rows = list[dict[str, Any]]

# The columns that hold what should be found. A finding in any other is false.
_SENSITIVE = {
    "Phone": "phones",
    "Fax": "phones",
    "PhoneNumber": "phones",
    "PHONE_NUMBER": "phones",
    "Email": "emails",
    "EmailAddress": "emails",
}
_REPEATED = ("1", "1 ", "1234-", "@", "a.", "a@", "a@a.", "AB12 ", "password=", "://a:", "-----BEGIN ")
_REPEATED_LENGTH = 250_000


def run(bench: Bench) -> Report:
    detectors = Detectors(get_args(Sensitive))
    tables = {"Chinook": list(_chinook()), "HR exports": list(_hr_exports())}
    texts = {f"{name}, as JSON": json.dumps(rows, ensure_ascii=False) for name, rows in tables.items()}
    for manual in ("fastapi-es", "fastapi-zh"):
        pages = sorted(data_path(f"markdown/{manual}").rglob("*.md"))
        texts[f"The manual {manual}"] = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    real = list(texts)
    texts["Generated rows of numbers alone"] = json.dumps(list(_numbers()))

    speeds = bench.interleave(texts, lambda name: _speed(detectors.find, texts[name]))
    rows = [
        (name, f"{len(text.encode()) / 1e6:.1f}", spread(speeds[name], 1)) for name, text in texts.items()
    ]
    targets: list[Target | Floor] = [Floor(f"{name}, MB/s", median(speeds[name]), 10) for name in real]

    accuracy = []
    for name, table in tables.items():
        for named in (True, False):
            counts = _counts(detectors, table, named)
            case = f"{name}, {'with' if named else 'without'} column names"
            accuracy.append((case, *(f"{counts[it]:,}" for it in ("cells", "sensitive", "found", "false"))))
            targets.append(Target(f"False hits in {case}", counts["false"], 0))

    repeated = []
    for unit in _REPEATED:
        speed = partial(_speed, detectors.find)
        short, long = (speed(unit * (times * _REPEATED_LENGTH // len(unit))) for times in (1, 4))
        repeated.append((f"`{unit}`", f"{short:.1f}", f"{long:.1f}"))
    more = [
        Table(("Tables", "Cells", "Phones and emails", "Found whole", "False hits"), accuracy),
        Table(("One string repeated", "0.25 MB, MB/s", "1 MB, MB/s"), repeated),
    ]
    return Report("Finding all six kinds", ("Text", "MB", "MB/s of CPU time"), rows, targets, more)


def _speed(find: Callable[[str], object], text: str) -> float:
    start = time.process_time()
    find(text)
    return len(text.encode()) / 1e6 / (time.process_time() - start)


def _counts(detectors: Detectors, rows: Rows, named: bool) -> Counter[str]:
    cells = [(column, str(value)) for row in rows for column, value in row.items() if value]
    findings = detectors.find_all([(column if named else "", text) for column, text in cells])
    counts = Counter(cells=len(cells))
    for (column, text), found in zip(cells, findings, strict=True):
        if column in _SENSITIVE:
            counts["sensitive"] += 1
            counts["found"] += found == [(0, len(text), _SENSITIVE[column])]
        else:
            counts["false"] += len(found)
    return counts


def _numbers() -> Iterator[dict[str, Any]]:
    """The slowest likely text, as every long number has its label read."""
    draw = random.Random(0)
    for _ in range(5_000):
        yield {
            "id": draw.randrange(10**15, 10**19),
            "customer": draw.randrange(10**9),
            "created": draw.randrange(10**12, 2 * 10**12),
            "amount": draw.randrange(10**8) / 100,
        }


def _chinook() -> Iterator[dict[str, Any]]:
    file = data_path("sql/chinook/Chinook_Sqlite.sqlite").resolve()
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            yield from map(dict, database.execute(f'SELECT * FROM "{table}"'))


def _hr_exports() -> Iterator[dict[str, Any]]:
    for file in sorted(data_path("hr").rglob("*.csv")):
        with file.open(encoding="utf-8-sig", newline="") as lines:
            yield from csv.DictReader(lines)
