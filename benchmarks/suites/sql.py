"""The sql plugin on a table of ten million rows, and beside a query that never ends."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from statistics import median

from benchmarks import programs
from benchmarks.bench import Bench, BenchError
from benchmarks.report import Report, Target, spread
from benchmarks.servers import Server, serving
from benchmarks.tool_calls import ToolCall
from benchmarks.usage import megabytes
from tests.support.mariadb import throwaway_mariadb
from tests.support.postgres import throwaway_postgres

ROWS = 10_000_000
CALLS = 100
SLOW_SECONDS = 3
CSV_ROWS = 1_000_000

_EVERYTHING = ToolCall("db_query", {"sql": "SELECT * FROM events"}, '"truncated":true')
_ONE_ROW = ToolCall("db_query", {"sql": "SELECT 1 AS one"}, '"rows":[[1]]')
_ENDLESS = ToolCall(
    "db_query", {"sql": "SELECT count(*) FROM events a JOIN events b ON a.amount + b.amount < 0"}, "timeout"
)


@dataclass(frozen=True)
class _Figures:
    everything: list[float]
    megabytes_grown: float
    alone: list[float]
    beside: list[float]


def run(bench: Bench) -> Report:
    engines: dict[str, Callable[[Bench], AbstractContextManager[str]]] = {
        "SQLite": _sqlite,
        "PostgreSQL": _postgres,
        "MariaDB": _mariadb,
    }
    rows, targets = [], _schema_targets(bench)
    for name, filled in engines.items():
        with filled(bench) as url:
            figures = _measure(bench, url)
        times = (figures.everything, figures.alone, figures.beside)
        rows.append((name, *(spread([seconds * 1e6 for seconds in taken]) for taken in times)))
        slowdown = median(figures.beside) - median(figures.alone)
        targets += [
            Target(f"{name}: slowest `SELECT *`, ms", max(figures.everything) * 1000, 100),
            Target(f"{name}: memory gained over {CALLS} of them, MB", figures.megabytes_grown, 10),
            Target(f"{name}: what an endless query adds to `SELECT 1`, ms", slowdown * 1000, 5),
        ]
    columns = ("Engine", "`SELECT *`, µs", "`SELECT 1`, µs", "`SELECT 1` beside an endless query, µs")
    return Report("SQL on ten million rows", columns, rows, targets + _csv_targets(bench))


def _csv_targets(bench: Bench) -> list[Target]:
    """The file arrives in a folder that is already served, so the first sum waits for all of its loading."""
    folder = bench.new_folder()
    (folder / "first.csv").write_text("id\n1\n")
    with (folder / "sales.part").open("w") as file:
        file.write("id;code;city;day;amount\n")
        for n in range(CSV_ROWS):
            day, amount = f"{n % 28 + 1:02}/{n % 12 + 1:02}/2024", f"{n % 9 + 1}.{n % 1000:03},50"
            file.write(f"{n};{n % 500:03};city {n % 50};{day};{amount}\n")
    total = sum((n % 9 + 1) * 1000 + n % 1000 + 0.5 for n in range(0, CSV_ROWS, 50))
    sql = "SELECT city, sum(amount)::BIGINT FROM sales GROUP BY city"
    grouped = ToolCall("db_query", {"sql": sql}, f'",{total:.0f}]')
    mount = f'[mounts.db]\nplugin = "sql"\nsettings = {{ url = "{folder.as_posix()}" }}\n'
    with serving(bench, programs.regleta(bench, f"plugins = []\n{mount}"), _ONE_ROW, patient=True) as server:
        (folder / "sales.part").rename(folder / "sales.csv")
        ready = server.seconds_for(grouped)
        sums = _times(server, grouped)
    return [
        Target("Files: a million-row CSV is ready, s", ready, 10),
        Target("Files: a grouped sum over it, ms", median(sums) * 1000, 200),
    ]


def _measure(bench: Bench, url: str) -> _Figures:
    mount = f'[mounts.db]\nplugin = "sql"\nsettings = {{ url = "{url}", timeout = {SLOW_SECONDS} }}\n'
    with serving(bench, programs.regleta(bench, f"plugins = []\n{mount}"), _ONE_ROW, patient=True) as server:
        before = megabytes(server.process)
        everything = _times(server, _EVERYTHING)
        grown = megabytes(server.process) - before
        alone = _times(server, _ONE_ROW)
        with ThreadPoolExecutor(1) as pool:
            endless = pool.submit(server.check, _ENDLESS)
            time.sleep(0.3)
            beside = _times(server, _ONE_ROW)
            if endless.done():
                raise BenchError("The endless query ended before the calls beside it did.")
            endless.result()
    return _Figures(everything, grown, alone, beside)


def _schema_targets(bench: Bench) -> list[Target]:
    small, large = (_seconds_among(bench, tables) for tables in (200, 2000))
    return [Target("SQLite: what 2,000 tables add to a query among 200, ms", (large - small) * 1000, 1)]


def _seconds_among(bench: Bench, tables: int) -> float:
    path = bench.new_folder() / "wide.db"
    script = "".join(f"CREATE TABLE t{n} (id INTEGER PRIMARY KEY, label TEXT);" for n in range(tables))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"BEGIN; {script} COMMIT")
    count = ToolCall("db_query", {"sql": "SELECT count(*) FROM t1"}, '"rows":[[0]]')
    mount = f'[mounts.db]\nplugin = "sql"\nsettings = {{ url = "{path.as_posix()}", hide = ["t0"] }}\n'
    with serving(bench, programs.regleta(bench, f"plugins = []\n{mount}"), count, patient=True) as server:
        return median(_times(server, count))


def _times(server: Server, call: ToolCall) -> list[float]:
    return [server.seconds_for(call) for _ in range(CALLS)]


@contextmanager
def _sqlite(bench: Bench) -> Iterator[str]:
    folder = bench.new_folder()
    with closing(sqlite3.connect(folder / "events.db")) as database:
        database.executescript(
            f"""CREATE TABLE events AS
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS})
            SELECT n AS id, 'event ' || n AS label, n % 1000 AS amount FROM numbers"""
        )
    yield (folder / "events.db").as_posix()


@contextmanager
def _postgres(_: Bench) -> Iterator[str]:
    with throwaway_postgres() as server:
        yield server.create(
            f"""CREATE UNLOGGED TABLE events AS
            SELECT n AS id, 'event ' || n AS label, n % 1000 AS amount FROM generate_series(1, {ROWS}) n"""
        )


@contextmanager
def _mariadb(_: Bench) -> Iterator[str]:
    with throwaway_mariadb() as server:
        server.run(
            f"""CREATE DATABASE bench; USE bench; CREATE TABLE events ENGINE = MyISAM AS
            SELECT seq AS id, concat('event ', seq) AS label, cast(seq % 1000 AS signed) AS amount
            FROM seq_1_to_{ROWS}"""
        )
        yield server.url("bench")
