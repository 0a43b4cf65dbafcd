"""Headcount, statistics and turnover, against figures that are worked out here. The people are fictional."""

import asyncio
import csv
import random
import threading
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from statistics import mean, median
from types import SimpleNamespace

import pytest

from regleta_personnel.adapters import local
from regleta_personnel.adapters.local import LocalStaff, StaffInMemory
from regleta_personnel.adapters.store import timelines
from regleta_personnel.application import counting
from regleta_personnel.application.access import SENSITIVE_SCOPE, Access
from regleta_personnel.domain import counting as arithmetic
from regleta_personnel.domain.counting import matching, on_day
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Filters
from regleta_personnel.domain.timeline import View, records_without_history
from tests.plugins.personnel.calling import CONFIG, call, refusal

TODAY = date(2024, 5, 1)
EVERYONE = Filters(today=TODAY)
ACTIVE = replace(EVERYONE, status="active")


@pytest.fixture
async def either_store(data_dir, url):
    staff = LocalStaff("personnel", data_dir, url)
    yield staff.store
    await staff.close()


def author(day):
    return Author("hr", datetime.combine(day, time(12), UTC))


def save(store, day, *people):
    with store.importing() as transaction:
        before = transaction.employees()
        transaction.save([(before.get(each.id), each) for each in people], {}, author(day))


def access(repository, scopes=(SENSITIVE_SCOPE,)):
    return Access(repository, author(TODAY), scopes)


def grouped(answer, *names):
    return {
        group["value"]: tuple(group[name] for name in names) if names else group["count"]
        for group in answer["groups"]
    }


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_summarises(answer, pairs):
    """`pairs` has each person's group and number."""
    groups = defaultdict(list)
    for group, number in pairs:
        groups[group].append(number)
    assert {each["value"] for each in answer["groups"]} == set(groups)
    everyone = [number for _, number in pairs]
    for found, numbers in [(answer, everyone), *((each, groups[each["value"]]) for each in answer["groups"])]:
        expected = len(numbers), mean(numbers), median(numbers), min(numbers), max(numbers)
        figures = tuple(found[name] for name in ("count", "mean", "median", "min", "max"))
        assert figures == pytest.approx(expected, abs=0.0051)


async def test_oracle(data, run_import, store):
    run_import(data / "hr/oracle/employees.csv")
    rows, hr = read(data / "hr/oracle/employees.csv"), access(store)
    pay = [(row["DEPARTMENT_ID"] or None, float(row["SALARY"])) for row in rows]
    assert_summarises(await counting.statistics(hr, ACTIVE, "salary", "department"), pay)
    reports = Counter(row["MANAGER_ID"] for row in rows)
    spans = [(row["JOB_ID"], reports[row["EMPLOYEE_ID"]]) for row in rows if row["EMPLOYEE_ID"] in reports]
    answer = await counting.statistics(hr, ACTIVE, "reports", "title")
    assert_summarises(answer, spans)
    assert f"no reports: {len(rows) - len(spans)}." in answer["note"]
    answer = await counting.headcount(hr, replace(ACTIVE, department="50"), "title", None)
    assert grouped(answer) == Counter(row["JOB_ID"] for row in rows if row["DEPARTMENT_ID"] == "50")
    assert "no department: 1." in answer["note"]


async def test_adventure_works(data, run_import, store):
    files = [data / "hr/adventureworks" / name for name in ("Employee.csv", "vEmployeeDepartment.csv")]
    for path in files:
        run_import(path)
    departments = {row["BusinessEntityID"]: row["Department"] for row in read(files[1])}
    people = [
        (departments[row["BusinessEntityID"]], *map(date.fromisoformat, (row["HireDate"][:10], born)))
        for row in read(files[0])
        for born in [row["BirthDate"][:10]]
    ]
    today = datetime.now(UTC).date()
    hr, active = Access(store, author(today), [SENSITIVE_SCOPE]), replace(ACTIVE, today=today)
    ages = [(name, (int(f"{today:%Y%m%d}") - int(f"{born:%Y%m%d}")) // 10_000) for name, _, born in people]
    assert_summarises(await counting.statistics(hr, active, "age", "department"), ages)
    tenures = [(name, (today - hired).days / 365.25) for name, hired, _ in people]
    assert_summarises(await counting.statistics(hr, active, "tenure", "department"), tenures)
    answer = await counting.headcount(hr, active, "department", date(2009, 1, 15))
    assert grouped(answer) == Counter(name for name, hired, _ in people if hired <= date(2009, 1, 15))
    assert "history does not reach" in answer["note"]
    answer = await counting.turnover(hr, EVERYONE, date(2009, 1, 1), date(2009, 12, 31), "department")
    hires = {name: hired for name, (hired,) in grouped(answer, "hired").items() if hired}
    assert hires == Counter(name for name, hired, _ in people if hired.year == 2009)
    assert "no leaving date at all" in answer["note"]


async def test_every_past_day_is_counted_as_it_was_lived(either_store):
    """A company is played out by fortnights, with a diary that the history must reproduce."""
    store, rng, day = either_store, random.Random(1), date(2023, 11, 1)
    staff, diary, hires, leavings = {}, {}, [], []
    while day < TODAY:
        changed = []
        for employee_id in map(str, rng.sample(range(15), 7)):
            person, department = staff.get(employee_id), rng.choice(["Sales", "Legal", "Audit", None])
            if person is None or person.left_on:
                # A return comes with a new hire date or with none.
                hired_on = day if person is None or rng.random() < 0.6 else person.hired_on
                changed.append(Employee(employee_id, department=department, hired_on=hired_on))
                hires.append((day, department))
            elif rng.random() < 0.4:
                changed.append(replace(person, left_on=day - timedelta(2)))
                leavings.append((day - timedelta(2), person.department))
            else:
                changed.append(replace(person, department=department))
        save(store, day, *changed)
        staff |= {person.id: person for person in changed}
        diary[day] = [person.department for person in staff.values() if not person.left_on]
        # The records that are kept are brought up to date, not read anew.
        await store.records(View(TODAY))
        day += timedelta(14)
    hr, legal = access(store), replace(ACTIVE, department="legal")
    for day, departments in diary.items():
        answer = await counting.headcount(hr, ACTIVE, "department", day)
        assert (grouped(answer), answer.get("note")) == (Counter(departments), None), day
        assert (await counting.headcount(hr, legal, None, day))["total"] == departments.count("Legal")
    for start, end in (sorted(rng.sample(list(diary), 2)) for _ in range(5)):
        answer = await counting.turnover(hr, EVERYONE, start, end, "department")
        hired, left = (Counter(name for on, name in each if start <= on <= end) for each in (hires, leavings))
        assert (answer["hired"], answer["left"]) == (hired.total(), left.total())
        assert answer["rate"] == round(left.total() / mean([len(diary[start]), len(diary[end])]), 4)
        for name, figures in grouped(answer, "hired", "left", "average_headcount").items():
            assert figures == (hired[name], left[name], mean(diary[on].count(name) for on in (start, end)))


def test_a_count_is_of_those_whom_the_search_finds():
    rng = random.Random(2)
    days = [None, *(TODAY + timedelta(days) for days in (-400, -2, -1, 0, 1, 30))]
    texts = [None, "Sales", " sáles", "Sales Lead", "lead"]
    people = [
        Employee(
            str(number),
            **{name: rng.choice(texts) for name in ("department", "title", "location", "manager_id")},
            **{name: rng.choice(days) for name in ("hired_on", "left_on")},
            stated_status=rng.choice([None, None, "active", "inactive"]),
        )
        for number in range(150)
    ]
    choices = dict.fromkeys(("department", "title", "location", "manager_id"), texts)
    choices |= dict.fromkeys(("hired_from", "hired_to", "left_from", "left_to"), days) | {"hired_month": [4]}
    records = {each: records_without_history(people, View(TODAY, each)) for each in (False, True)}
    for _ in range(100):
        asked = {name: rng.choice(choices[name]) for name in rng.sample(list(choices), 2)}
        status, sensitive = rng.choice([None, "active", "inactive"]), rng.random() < 0.5
        filters = Filters(today=TODAY, status=status, sensitive=sensitive, **asked)
        counted = on_day(matching(records[sensitive], filters, None), TODAY, status)
        assert [each.id for each in counted] == [each.id for each in people if filters.matches(each)], filters
    for day in days[1:]:
        employed = [each.id for each in people if each.employed_on(day, TODAY)]
        assert [each.id for each in on_day(records[True], day)] == employed


async def test_a_correction_is_no_rehire_and_the_history_has_its_limits(store):
    ada = Employee("1", department="Sales", hired_on=date(2020, 1, 1))
    save(store, date(2023, 1, 1), ada, replace(ada, id="2", department=None))
    save(store, date(2023, 6, 1), replace(ada, left_on=date(2023, 2, 1)), replace(ada, id="2"))
    save(store, date(2023, 6, 1), replace(ada, department="Legal"))
    count = partial(counting.headcount, access(store), ACTIVE, "department")
    assert grouped(await count(date(2023, 3, 1))) == {"Sales": 1, None: 1}
    assert grouped(await count(date(2023, 6, 1))) == {"Sales": 1, "Legal": 1}
    before = await count(date(2022, 1, 1))
    assert grouped(before) == {"Sales": 2}
    assert "for 2 of the whole staff, as it has them from 2023-01-01" in before["note"]
    assert (await counting.turnover(access(store), EVERYONE, date(2020, 1, 1), TODAY, None))["left"] == 0


async def test_a_planned_leaving_is_in_no_answer_without_the_scope(store):
    async def answers(scopes):
        caller, later = access(store, scopes), date(2025, 1, 1)
        return [
            await counting.headcount(caller, ACTIVE, "department", later),
            await counting.headcount(caller, replace(EVERYONE, left_from=TODAY), None, None),
            await counting.turnover(caller, EVERYONE, date(2023, 1, 1), later, "department"),
        ]

    ada = Employee("1", department="Sales", hired_on=date(2020, 1, 1))
    save(store, date(2023, 1, 1), ada)
    unplanned = await answers([])
    save(store, date(2024, 1, 1), replace(ada, left_on=date(2024, 6, 1)))
    assert await answers([]) == unplanned
    later, leaving, flow = await answers([SENSITIVE_SCOPE])
    assert (later["total"], leaving["total"], flow["left"]) == (0, 1, 1)


async def test_tenure_never_runs_past_today():
    released = Employee("1", hired_on=date(2020, 5, 1), left_on=date(2025, 5, 1), stated_status="inactive")
    assert (await counting.statistics(access(StaffInMemory([released])), EVERYONE, "tenure", None))[
        "max"
    ] == 4


async def test_a_plan_to_leave_counts_only_if_it_stood(store):
    ada = Employee("1", hired_on=date(2020, 1, 1), left_on=date(2023, 6, 1))
    save(store, date(2023, 1, 1), ada, replace(ada, id="2"))
    save(store, date(2023, 2, 1), replace(ada, left_on=None))
    save(store, date(2023, 3, 1), *(Employee(each, hired_on=date(2023, 9, 1)) for each in "12"))
    for scopes in [], [SENSITIVE_SCOPE]:
        flow = await counting.turnover(access(store, scopes), EVERYONE, date(2023, 1, 1), TODAY, None)
        assert flow["left"] == 1


async def test_the_records_that_are_kept_follow_the_calendar(either_store):
    store = either_store
    ada = Employee("1", hired_on=date(2020, 1, 1), left_on=TODAY + timedelta(1))
    save(store, TODAY, ada, replace(ada, id="2", left_on=TODAY, stated_status="inactive"))
    employed = []
    for today in (TODAY + timedelta(days) for days in range(3)):
        records = await store.records(View(today))
        employed.append([[each.id for each in on_day(records, day)] for day in (TODAY, today)])
    assert employed == [[["1"], ["1"]], [["1", "2"], ["1"]], [["1", "2"], []]]


async def test_a_past_day_is_grouped_by_what_an_extra_column_held(either_store):
    ada = Employee("1", hired_on=date(2020, 1, 1))
    for year, grade in (2021, "A"), (2022, "B"), (2023, "C"):
        save(either_store, date(year, 1, 1), replace(ada, extra={"Grade": grade}))
    answer = await counting.headcount(access(either_store), ACTIVE, "extra.Grade", date(2022, 6, 1))
    assert grouped(answer) == {"B": 1}


async def test_the_records_are_ready_before_the_first_count_and_after_an_import(data_dir, monkeypatch):
    monkeypatch.setattr(local, "_PREPARATION_DELAY", 0)
    staff, before = LocalStaff("personnel", data_dir), asyncio.all_tasks()
    await staff.check()
    assert asyncio.all_tasks() == before, "The sample needs no preparing."
    for people in 1, 2:
        save(staff.store, TODAY, Employee(str(people)))
        await staff.check()
        await asyncio.gather(*asyncio.all_tasks() - before)
        with monkeypatch.context() as reading:
            reading.delattr(timelines, "_read")
            assert len(await staff.store.records(View(datetime.now().astimezone().date()))) == people
    await staff.check()
    await staff.close()
    assert asyncio.all_tasks() == before


async def test_closing_ends_the_reading_of_the_records(data_dir, monkeypatch):
    staff = LocalStaff("personnel", data_dir)
    save(staff.store, TODAY, *(Employee(str(number)) for number in range(5)))
    started, closed, ended, batches = threading.Event(), threading.Event(), threading.Event(), []
    read = timelines._read

    def read_after_closing(*arguments):
        started.set()
        closed.wait(10)
        try:
            return read(*arguments)
        finally:
            ended.set()

    monkeypatch.setattr(local, "_PREPARATION_DELAY", 0)
    monkeypatch.setattr(timelines, "_BATCH", 1)
    monkeypatch.setattr(timelines, "_read", read_after_closing)
    monkeypatch.setattr(timelines, "time", SimpleNamespace(sleep=batches.append))
    await staff.check()
    assert await asyncio.to_thread(started.wait, 10)
    await staff.close()
    closed.set()
    assert await asyncio.to_thread(ended.wait, 10)
    assert len(batches) <= 1


async def test_records_that_cannot_be_read_are_logged_once_and_not_quoted(data_dir, monkeypatch, caplog):
    monkeypatch.setattr(local, "_PREPARATION_DELAY", 0)
    staff = LocalStaff("personnel", data_dir)
    save(staff.store, TODAY, Employee("1"))
    with staff.store.database.writing(1) as connection:
        connection.exec_driver_sql("UPDATE employees SET birth_date = 'spring'")
    async with asyncio.timeout(10):
        while not caplog.records:
            await staff.check()
    for _ in range(10):
        await staff.check()
    await staff.close()
    assert len(caplog.records) == 1
    assert "ValueError" in caplog.text
    assert "spring" not in caplog.text


@pytest.mark.parametrize("by", ["manager_id", "salary"])
async def test_the_groups_that_are_given_are_the_first_of_them_all(monkeypatch, by):
    rng = random.Random(3)
    people = [
        Employee(
            str(number),
            manager_id=rng.choice([None, *"abcdefghijklmnopqrstuvwxyz"]),
            hired_on=date(rng.randint(2021, 2023), 1, 1),
            left_on=rng.choice([None] * 9 + [date(2023, 6, 1)]),
            salary=rng.choice([None, *range(10, 20)]),
            currency=rng.choice([None, "EUR"]),
        )
        for number in range(80)
    ]
    hr = access(StaffInMemory(people))
    for ask, rank in [
        (partial(counting.headcount, hr, ACTIVE, by, None), "count"),
        (partial(counting.statistics, hr, ACTIVE, "salary", by), "count"),
        (partial(counting.statistics, hr, ACTIVE, "tenure", by), "count"),
        (partial(counting.turnover, hr, EVERYONE, date(2023, 1, 1), TODAY, by), "left"),
    ]:
        whole = await ask()
        ranks = [group[rank] for group in whole["groups"]]
        assert ranks == sorted(ranks, reverse=True)
        for most in 1, 7, 15:
            with monkeypatch.context() as limited:
                for module in counting, arithmetic:
                    limited.setattr(module, "MAX_GROUPS", most)
                cut = await ask()
            assert f" of {len(ranks)}." in cut["note"]
            assert cut | {"note": ""} == whole | {"groups": whole["groups"][:most], "note": ""}


async def test_pay_in_different_units_is_never_put_together():
    pay = [(20, "$", "hour"), (30, "$", "hour"), (20, "$", "year"), (20, "£", "year"), (None, None, None)]
    people = [
        Employee(str(number), department="Sales", salary=salary, currency=currency, pay_period=period)
        for number, (salary, currency, period) in enumerate(pay)
    ]
    hr = access(StaffInMemory(people))
    for by in None, "department":
        answer = await counting.statistics(hr, ACTIVE, "salary", by)
        assert [answer[name] for name in ("count", "mean", "median", "min", "max")] == [4, *[None] * 4]
        means = {(each["currency"], each["pay_period"]): each["mean"] for each in answer["groups"]}
        assert means == {("$", "hour"): 25, ("$", "year"): 20, ("£", "year"): 20}
        assert "salary is unknown: 1." in answer["note"]
    by_salary = await counting.headcount(hr, ACTIVE, "salary", None)
    assert [each["count"] for each in by_salary["groups"]] == [1] * 5


@pytest.mark.parametrize(
    ("amounts", "period", "is_given"),
    [
        ([20, 52_000, 64_000], None, False),
        ([18, 20, 22, 64_000], None, False),
        ([300, 350, 52_000], None, False),
        ([20, 90, 900, 4_000, 48_000, 52_000, 58_000, 61_000, 64_000], None, False),
        ([0, 2_400, 18_000, 52_000, 64_000, 2_500_000], None, True),
        ([0, 0], None, True),
        ([1, 52_000, 64_000], "year", True),
    ],
)
async def test_pay_that_is_plainly_of_several_periods_has_no_figure(amounts, period, is_given):
    people = [
        Employee(str(n), department="Mixed", salary=amount, pay_period=period)
        for n, amount in enumerate(amounts)
    ]
    people.append(Employee("x", department="Alone", salary=amounts[-1], pay_period=period))
    staff = access(StaffInMemory(people))
    answer = await counting.statistics(staff, Filters(today=staff.today), "salary", "department")
    mixed, alone = answer["groups"]
    assert (mixed["count"], alone["mean"]) == (len(amounts), amounts[-1])
    assert mixed["mean"] == (round(mean(amounts), 2) if is_given else None)
    assert (answer["median"] is not None, "too far apart" not in answer.get("note", "")) == (is_given,) * 2


async def test_through_the_gateway(connect, run_import):
    run_import(
        "id,name,department,hired_on,left_on,salary\n"
        "1,Ada Finch,Sales,2020-01-01,,100\n"
        "2,Bo Wren,Sales,2020-01-01,2023-03-10,200\n"
        "3,Cy Lark,Legal,2023-02-01,,400\n"
        "X,Di Swan,Sales,2020-01-01,2023-03-11,800\n"
    )
    async with connect(CONFIG + 'deny = ["employee://X"]\n', agent="bot") as client:
        ask = partial(call, client)
        flow = await ask("turnover", start="2023-01-01", end="2023-12-31")
        assert (flow["hired"], flow["left"], flow["rate"]) == (1, 1, 0.5)
        assert (await ask("headcount", left_from="2023-03-01", left_to="2023-03-31"))["total"] == 1
        assert (await ask("headcount", query="sales", status="all"))["total"] == 2
        assert (await ask("statistics", measure="tenure", department="SALES"))["count"] == 1
        assert "Departments: 'Legal', 'Sales'" in (await ask("headcount", department="Sale"))["note"]
        assert 'status="all"' in (await ask("headcount", query="wren"))["note"]
        for measure in "salary", "age":
            assert SENSITIVE_SCOPE in await refusal(client, "statistics", measure=measure)
        assert "after" in await refusal(client, "turnover", start="2024-01-01", end="2023-01-01")
