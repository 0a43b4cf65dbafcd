"""The store on SQLite and on PostgreSQL: it answers as the domain does, and keeps every change."""

import random
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from functools import partial
from operator import attrgetter
from pathlib import Path

import anyio
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import select

from regleta_personnel.adapters.local import LocalStaff, StaffInMemory
from regleta_personnel.adapters.store import queries
from regleta_personnel.adapters.store.employment import Employment
from regleta_personnel.adapters.store.people import next_id
from regleta_personnel.adapters.store.schema import employees, metadata, search_keys
from regleta_personnel.application.access import Access
from regleta_personnel.application.chart import org_chart
from regleta_personnel.domain.counting import on_day
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee, PersonnelError, UnknownEmployee
from regleta_personnel.domain.organisation import Branch
from regleta_personnel.domain.search import Filters, Search
from regleta_personnel.domain.timeline import View

TODAY = date(2024, 5, 1)
AUTHOR = Author("hr", datetime(2024, 5, 1, 0, 30, tzinfo=timezone(timedelta(hours=2))))
DAYS = [None, None, *(TODAY + timedelta(days) for days in (-400, -2, -1, 0, 1, 30))]
WORDS = re.split(
    " ",
    "Ana anna Nana Marta María Mario Maira O'Brien obrien Łukasz Løkke Zoë Ñu de la Cruz-Díaz 王 小明 Иван "
    'Иванов Ωμέγα sales Sale engineer Engineering 12 120 007 a_b 5% OR NOT near "x" * - 𐐀𐐁𐐂',
)
AS_OF_TODAY = attrgetter("id", "department", "title", "manager_id", "hired_on", "left_on", "salary", "extra")
OPEN_ON_CUE = """
import alembic.command, pathlib, sys
from regleta_personnel.adapters.local import LocalStaff
store = LocalStaff("personnel", pathlib.Path(sys.argv[1]), sys.argv[2] or None).store
input("ready\\n")
print(store.everyone())
"""


@pytest.fixture(scope="module")
def spanish_database(postgres):
    """Its own order of text is not Python's."""
    creation = "CREATE DATABASE es TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'es-u-ka-shifted'"
    postgres.run(postgres.url("postgres"), creation)
    return postgres.url("es")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    if request.param == "sqlite":
        return None
    url = request.getfixturevalue("spanish_database")
    request.getfixturevalue("postgres").run(url, "DROP SCHEMA IF EXISTS regleta_staff_personnel CASCADE")
    return url


@pytest.fixture
async def open_staff(data_dir):
    opened = []

    def open_(url, mount="personnel"):
        opened.append(LocalStaff(mount, data_dir, url))
        return opened[-1]

    yield open_
    for staff in opened:
        await staff.close()


@pytest.fixture
async def store(open_staff, url):
    return open_staff(url).store


def fill(store, *people):
    with store.importing() as transaction:
        before = transaction.employees()
        transaction.save([(before.get(each.id), each) for each in people], {"id": "Id"}, AUTHOR)


async def found(store, query="", **asked):
    page, _ = await store.search(Search(today=TODAY, query=query, limit=20, **asked))
    return [person.id for person in page]


def phrase(rng, most=3):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most))) if rng.random() < 0.85 else None


def somebody(rng, employee_id):
    return Employee(
        employee_id,
        **{name: phrase(rng) for name in ("name", "title", "location")},
        department=rng.choice([None, "Sales", " sáles", "Engineering"]),
        manager_id=rng.choice([None, "1", "2", "gone"]),
        **{name: rng.choice(DAYS) for name in ("hired_on", "left_on", "birth_date")},
        stated_status=rng.choice([None, None, "active", "inactive"]),
        currency=rng.choice([None, "EUR", "$"]),
        pay_period=rng.choice([None, "hour"]),
        salary=rng.choice([None, 120.0, 0.1 + 0.2, 5e4]),
        extra={header: text for header in ('a."b', "Talla") if (text := phrase(rng, 1))},
    )


def mistyped(rng, word):
    at = rng.randrange(len(word))
    start, end = word[:at], word[at:]
    typos = start + end[1:], start + "a" + end, start + "e" + end[1:], start + end[1::-1] + end[2:]
    return rng.choice([word, word, word[: at + 1], *typos])


def some_search(rng):
    def sometimes(*values):
        return rng.choice(values) if rng.random() < 0.15 else None

    return Search(
        today=rng.choice(DAYS[2:]),
        query=" ".join(mistyped(rng, word) for word in rng.choices(WORDS, k=rng.choice([0, 1, 1, 1, 2]))),
        fuzzy=rng.random() < 0.5,
        sensitive=rng.random() < 0.5,
        department=sometimes("SALES", "Eng", "", "a\0"),
        title=sometimes(*WORDS, "de la"),
        location=sometimes(*WORDS),
        manager_id=sometimes("1", "gone", "\ud800"),
        hired_from=sometimes(*DAYS),
        hired_to=sometimes(*DAYS),
        left_from=sometimes(*DAYS),
        left_to=sometimes(*DAYS),
        hired_month=sometimes(None, None, TODAY.month),
        status=rng.choice([None, "active", "active", "inactive"]),
        sort=rng.choice([None] * 6 + ["name", "hired_on", "left_on", "salary", "birth_date"]),
        descending=rng.random() < 0.5,
        offset=rng.choice([0, 0, 0, 1, 7, 200]),
        limit=rng.choice([1, 5, 200]),
    )


@pytest.fixture
def reference(store):
    """Two imports, so that the index has had rows replaced."""
    rng = random.Random(1)
    ids = sorted({*map(str, range(60)), *WORDS})
    fill(store, *(somebody(rng, each) for each in ids[::2]))
    people = [somebody(rng, each) for each in ids]
    fill(store, *people)
    return StaffInMemory(people)


async def test_it_searches_as_the_domain_does(store, reference, monkeypatch):
    rng = random.Random(2)
    answered = 0
    for _ in range(330):
        # So small a staff would never take the way that is meant for a large one.
        monkeypatch.setattr(queries, "_SCAN_COST", rng.choice([0, 10]))
        monkeypatch.setattr(queries, "_NAME_SCAN_FACTOR", 1 + answered % 2 * 200)
        search = some_search(rng)
        expected = await reference.search(search)
        assert await store.search(search) == expected, search
        answered += bool(expected.page)
    assert answered > 80


async def test_it_counts_and_lists_as_the_domain_does(store, reference):
    for view in View(TODAY), View(TODAY, sensitive=True, column='a."b'):
        today = on_day(await store.records(view), TODAY, None)
        assert sorted(map(AS_OF_TODAY, today)) == sorted(map(AS_OF_TODAY, await reference.records(view)))
    whole = Branch(None, 20, with_inactive=True)
    assert await store.reporting_lines(TODAY, whole) == await reference.reporting_lines(TODAY, whole)
    assert store.everyone() == sorted(reference.people, key=lambda person: person.id)
    asked = ["1", "王", "nobody", "\0", "\udc80", *(f"x{n}" for n in range(6000)), "2"]
    assert await store.get(asked) == await reference.get(asked)


async def test_it_knows_who_is_employed_as_the_domain_does(store, reference):
    for sensitive in True, False:
        known = Employment(TODAY, sensitive)
        columns = known.left_on, known.has_left, known.is_yet_to_start, *map(known.employed_on, DAYS[2:])
        with store.database.reading() as connection:
            rows = {row[0]: row[1:] for row in connection.execute(select(search_keys.c.id, *columns))}
        for stored in reference.people:
            person = stored if sensitive else stored.without_planned_leaving(TODAY)
            employed = [person.employed_on(day, TODAY) for day in DAYS[2:]]
            expected = person.left_on, person.has_left(TODAY), person.is_yet_to_start(TODAY), *employed
            assert rows[person.id] == expected, stored


async def test_hidden_people_are_in_no_search_or_count(store, reference):
    rng = random.Random(4)
    # More ids than a statement may have parameters.
    for others in (0, 70_000):
        hidden = frozenset([*rng.sample(sorted(await store.ids()), 40), *map("x{}".format, range(others))])
        rest = StaffInMemory([person for person in reference.people if person.id not in hidden])
        for search in [
            Search(today=TODAY, limit=200),
            *(some_search(rng) for _ in range(0 if others else 30)),
        ]:
            for repository in store, reference:
                assert await repository.search(replace(search, hidden=hidden)) == await rest.search(search)
        for repository in store, reference:
            assert await repository.matching(Filters(today=TODAY, hidden=hidden)) == await rest.ids()
    await store.create("new", {"name": "Li Wu"}, AUTHOR)
    assert await store.ids() == await reference.ids() | {"new"}


async def test_a_branch_is_charted_as_it_is_from_the_whole_staff(store):
    rng = random.Random(3)
    ids = [str(n) for n in range(30)]
    people = [replace(somebody(rng, each), manager_id=rng.choice([*ids, "gone"])) for each in ids]
    fill(store, *people)
    ours, theirs = Access(store, AUTHOR, ()), Access(StaffInMemory(people), AUTHOR, ())
    for top in ids:
        for with_inactive in True, False:
            chart = partial(
                org_chart, top=top, depth=rng.choice([0, 1, 2, None]), with_inactive=with_inactive
            )
            assert await chart(ours) == await chart(theirs)
    assert "cycle" in (await org_chart(ours, None, None, with_inactive=True))["note"]
    assert await store.reporting_lines(TODAY, Branch("\0", 1)) == {}


async def test_a_very_long_word_is_stored_and_found(store):
    fill(store, Employee("1", "Ana", extra={"Notes": "𐐨" * 3000}))
    assert await found(store, "𐐨" * 3000, sensitive=True, fuzzy=True) == ["1"]


async def test_each_change_is_searchable_and_recorded_with_its_author(store):
    fill(store, Employee("009", "Ana Roa"))
    assert (await store.create(None, {"name": "Li Wu", "manager_id": "009"}, AUTHOR)).id == "010"
    await store.update("010", {"name": "Lien Wu", "extra": {"Talla": "M"}}, AUTHOR)
    await store.deactivate("009", None, AUTHOR)
    assert await found(store, "lein", fuzzy=True) == ["010"]
    assert await found(store, status="inactive") == ["009"]
    assert store.history(None, 3) == [
        Change(
            "009", "deactivated", AUTHOR, {"left_on": (None, "2024-05-01"), "status": ("active", "inactive")}
        ),
        Change("010", "updated", AUTHOR, {"name": ("Li Wu", "Lien Wu"), "extra.Talla": (None, "M")}),
        Change("010", "created", AUTHOR, {}),
    ]
    assert [(each.action, each.author.today) for each in store.history("009", 9)] == [
        ("deactivated", TODAY),
        ("created", TODAY),
    ]


async def test_a_write_that_is_refused_or_changes_nothing_records_nothing(store):
    fill(store, Employee("1", "Ana"))
    fill(store, Employee("1", "Ana"))
    await store.update("1", {"name": "Ana"}, AUTHOR)
    with pytest.raises(PersonnelError, match="is taken"):
        await store.create("1", {}, AUTHOR)
    with pytest.raises(UnknownEmployee):
        await store.deactivate("2\0", None, AUTHOR)
    for values in {"name": "A\0"}, {"title": "\ud800"}, {"extra": {"\0": "x"}}:
        with pytest.raises(PersonnelError, match=f"The {min(values)} of employee '1' has a NUL or a lone"):
            await store.update("1", values, AUTHOR)
    assert store.everyone() == [Employee("1", "Ana")]
    assert len(store.history(None, 9)) == 1


async def test_a_change_made_elsewhere_is_recorded_and_adds_nobody(store):
    change = Change("7", "updated", replace(AUTHOR, file="n\udcf3mina.csv"), {"name": ("A\0", None)})
    await store.record(change)
    assert store.history("7", 9) == [replace(change, author=replace(AUTHOR, file="n\ufffdmina.csv"))]
    assert await store.is_empty()


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([], "1"),
        (["9", "10", "X99"], "11"),
        (["0099", "7"], "0100"),
        (["99"], "100"),
        (["E-07", "E-12", "C900"], "E-13"),
        (["ana@example.com", "a1b2", "٣"], "1"),
    ],
)
def test_a_new_id_follows_the_others(ids, expected):
    assert next_id(ids, ()) == expected


async def test_a_newcomer_never_gets_the_id_of_a_manager_who_is_missing(store):
    fill(store, Employee("01", manager_id="03"), Employee("02", manager_id="04"))
    assert (await store.create(None, {"manager_id": "01"}, AUTHOR)).id == "05"


async def test_writers_in_two_gateways_take_turns(store, open_staff, url):
    fill(store, *(Employee(str(n)) for n in range(10)))
    other, refusals = open_staff(url).store, []

    async def report_to(each, person, manager):
        try:
            await each.update(str(person), {"manager_id": str(manager)}, AUTHOR)
        except PersonnelError as error:
            refusals.append(str(error))
        await each.create(None, {}, AUTHOR)

    async with anyio.create_task_group() as group:
        for n in range(0, 10, 2):
            group.start_soon(report_to, store, n, n + 1)
            group.start_soon(report_to, other, n + 1, n)
    assert ["cycle" in refusal for refusal in refusals] == [True] * 5
    assert {person.id for person in store.everyone()} == set(map(str, range(20)))


async def test_during_an_import_readers_see_none_of_it_and_writers_give_up(store, open_staff, url):
    fill(store, Employee("1", "Ana"))
    gateway, refusals = replace(open_staff(url).store, write_wait=0.5), []

    async def write():
        with pytest.raises(PersonnelError, match="busy") as refusal:
            await gateway.update("1", {"title": "Late"}, AUTHOR)
        refusals.append(refusal)

    with store.importing() as transaction:
        transaction.save([(Employee("1", "Ana"), Employee("1", "Eva"))], {}, AUTHOR)
        async with anyio.create_task_group() as group:
            for _ in range(60):
                group.start_soon(write)
            await anyio.wait_all_tasks_blocked()
            assert anyio.to_thread.current_default_thread_limiter().borrowed_tokens <= 1
            assert await found(gateway, "ana") == ["1"]
            assert gateway.everyone() == [Employee("1", "Ana")]
    assert len(refusals) == 60
    assert (await gateway.update("1", {"title": "CEO"}, AUTHOR)).name == "Eva"


async def test_an_import_that_is_undone_leaves_the_sample_or_the_empty_store(open_staff, url):
    staff = open_staff(url, "personnel")
    with pytest.raises(KeyboardInterrupt), staff.store.importing() as transaction:  # noqa: PT012
        transaction.save([(None, Employee("1", "Ana"))], {"id": "Id"}, AUTHOR)
        raise KeyboardInterrupt
    repository = await staff.repository()
    assert ("is empty" if url else "fictional sample") in repository.notice
    assert "regleta personnel import FILE" in repository.notice
    assert bool(await found(repository)) == (url is None)
    assert staff.store.history(None, 9) == []
    fill(staff.store, Employee("1"))
    assert (await staff.repository()).notice is None


async def test_the_migrations_build_the_schema(store):
    def described(name, kind, _parents):
        return kind != "table" or not name.startswith("search_terms")

    with store.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": described})
        differences = compare_metadata(context, metadata)
    assert [(kind, table.name) for kind, table in differences] == [("add_table", "search_terms")]


async def test_a_store_of_the_first_revision_opens_whole_and_searchable(store):
    later = {"currency": None, "pay_period": None}
    people = [replace(somebody(random.Random(n), f"{n:02}"), **later) for n in range(30)]
    backend = store.database.backend
    with backend.engine.connect() as connection, backend.migration_lock(connection):
        backend.begin_migrating(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "regleta_personnel.adapters.store:migrations")
        command.upgrade(config, "0001")
        held = [column.name for column in employees.c if column.name not in later]
        rows = [{name: getattr(each, name) for name in held} for each in people]
        connection.execute(employees.insert(), rows)
        connection.exec_driver_sql("INSERT INTO imported_headers VALUES ('id', 'Legajo')")
        connection.commit()
    assert store.everyone() == people
    search = Search(today=TODAY, query="mraia", fuzzy=True, limit=30)
    assert await store.search(search) == await StaffInMemory(people).search(search) != ([], 0)
    with store.importing() as transaction:
        assert transaction.headers() == {"id": "Legajo"}


def rows_of(store):
    """All that the release stored but `extra`, read without migrating."""
    later = "extra", "currency", "pay_period"
    backend = store.database.backend
    with backend.engine.connect() as connection:
        backend.begin_reading(connection)
        people = select(*(each for each in employees.c if each.name not in later))
        others = (select(metadata.tables[name]) for name in ("changes", "imported_headers"))
        return [sorted(map(repr, connection.execute(query))) for query in (people, *others)]


async def test_a_released_store_opens_whole_with_the_units_that_are_certain(store, url, data_dir, request):
    dump = Path(__file__).with_name("released") / f"0002.{'postgresql' if url else 'sqlite'}.sql"
    if url:
        request.getfixturevalue("postgres").run(url, dump.read_text(encoding="utf-8"))
    else:
        with closing(sqlite3.connect(data_dir / "personnel.db")) as database:
            database.executescript(dump.read_text(encoding="utf-8"))
    before = rows_of(store)
    assert {
        each.id: (each.salary, each.currency, each.pay_period, each.extra) for each in store.everyone()
    } == {
        "1": (135000, "GBP", None, {"Union": "North"}),
        "2": (25.5, "$", "hour", {}),
        "3": (40000, "EUR", None, {}),
        "4": (3000, None, "month", {}),
        "6": (1000, None, None, {}),
        "8": (31000, "GBP", None, {}),
        "9": (700000, "SEK", "year", {"Currency": "SEK", "Pay basis": "Annual"}),
        "10": (20, None, None, {"Currency": "n/a", "Pay basis": "Salaried"}),
        # An agent, and a column of another name, have replaced the salaries that these labels were for.
        "5": (64000, None, None, {"Salary (currency)": "$ /hr"}),
        "7": (52000, None, None, {"Pay (currency)": "€"}),
    }
    assert rows_of(store) == before
    assert await found(store, "2065550101") == await found(store, "ibanze", fuzzy=True) == ["1"]
    await store.update("6", {"stated_status": "active"}, AUTHOR)
    assert [each.action for each in store.history("6", 9)] == ["updated", "deactivated", "created"]


async def test_a_store_from_a_newer_release_is_left_alone(store):
    with store.database.writing(1) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(PersonnelError, match="from a newer Regleta"):
        fill(store, Employee("1"))


def test_processes_that_start_together_all_open_a_new_store(data_dir, url):
    start = [sys.executable, "-c", OPEN_ON_CUE, data_dir, url or ""]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(start, **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate(timeout=60)[0] for process in processes] == ["[]\n"] * 2


async def test_mounts_that_start_together_each_get_their_own_store(open_staff, url):
    mounts = [open_staff(url or f"sqlite:///{name}.db", name) for name in ("north", "south", "east", "west")]
    async with anyio.create_task_group() as group:
        for staff in mounts:
            group.start_soon(staff.check)
    assert [(await staff.store.create(None, {}, AUTHOR)).id for staff in mounts] == ["1"] * 4
