"""The search's dates, fields, phones and pay, and the store's charts. Everyone here is fictional."""

import random
from dataclasses import replace
from datetime import date, datetime, timedelta

import pytest

from regleta_personnel.adapters.local import StaffInMemory
from regleta_personnel.adapters.store import chart as stored_chart
from regleta_personnel.application import chart
from regleta_personnel.application.access import Access, HiddenIds, VisibleStaff
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.search import Search
from tests.plugins.personnel.calling import CONFIG, call, found, refusal

NOW = Author("test", datetime.now().astimezone())
SOON = NOW.today + timedelta(30)
STAFF = [
    Employee("1", "Ada Finch", hired_on=date(2019, 3, 4), salary=90_000, currency="GBP", pay_period="year"),
    Employee("2", "Bo Wren", left_on=date(2024, 3, 31), extra={"Desk": "4", "Passport": "X1"}),
    Employee("3", "Cy Lark", left_on=SOON, salary=45, currency="GBP", pay_period="hour"),
    Employee("4", "Di Crane", left_on=date(2024, 4, 1), hired_on=date(2020, 3, 31)),
    Employee("5", "Ed Swift", salary=60_000, currency="EUR", pay_period="year"),
    Employee("6", "Flo Teal", salary=30_000, currency="GBP", pay_period="year"),
    Employee("7", "Gus Rook", hired_on=date(2999, 1, 1)),
]


def fill(store, people):
    with store.importing() as transaction:
        transaction.save([(None, person) for person in people], {}, NOW)


async def test_leavers_anniversaries_and_fields_without_the_scope(connect, store):
    fill(store, STAFF)
    async with connect(CONFIG, agent="bot") as client:
        march = await call(
            client, "search_employees", left_from="2024-03-01", left_to="2024-03-31", fields=["left_on"]
        )
        assert march["items"] == [{"id": "2", "left_on": "2024-03-31"}]
        assert await found(client, hired_month=3) == ["1"]
        assert await found(client, left_from="2024-04-01") == ["4"]
        assert await found(client, sort="-left_on") == ["1", "3", "5", "6"]
        assert "have not started" in (await call(client, "search_employees", query="gus"))["note"]
        for field in "salary", "currency", "extra", "extra.Desk", "extra.Nothing":
            assert "needs the scope" in await refusal(client, "search_employees", fields=[field])
        assert "no field 'shoe'" in await refusal(client, "search_employees", fields=["shoe"])
        backwards = {"left_from": "2024-02-01", "left_to": "2024-01-01"}
        assert "is after left_to" in await refusal(client, "search_employees", **backwards)


async def test_pay_and_planned_leaving_with_the_scope(connect, store):
    fill(store, STAFF)
    async with connect(CONFIG, agent="hr") as client:
        assert await found(client, left_from="2024-04-01", sort="-left_on") == ["3", "4"]
        desk = await call(client, "search_employees", query="bo", status="all", fields=["extra.Desk"])
        assert desk["items"] == [{"id": "2", "extra": {"Desk": "4"}}]
        assert await found(client, sort="-salary") == ["1", "6", "3", "5"]
        best = await call(client, "search_employees", sort="-salary", limit=1, fields=["salary"])
        assert best["items"] == [{"id": "1", "salary": 90_000, "currency": "GBP", "pay_period": "year"}]
        last = await call(client, "search_employees", sort="-salary", cursor="from-3")
        assert "cannot be compared" in best["note"]
        assert "cannot be compared" in last["note"]
        assert "note" not in await call(client, "search_employees", query="f", sort="salary")
        for each, salary in ("1", 90_000), ("3", 20), ("6", 52_000):
            await call(client, "update_employee", id=each, salary=salary, clear=["currency", "pay_period"])
        await call(client, "update_employee", id="5", clear=["salary"])
        assert "may be hourly" in (await call(client, "search_employees", sort="-salary", limit=1))["note"]
        changed = await call(client, "update_employee", id="5", salary=20, currency="£", pay_period="hour")
        assert (changed["currency"], changed["pay_period"]) == ("GBP", "hour")


async def test_a_phone_is_found_however_either_side_is_written(store):
    numbers = [
        ["2065550101", "(206) 555-0101", "+1 206.555.0101", "001-206-555-0101", "206–555–0101 x12"],
        ["020 7946 0958", "+44 (0)20 7946 0958", "+442079460958", "0044 20/79460958"],
        ["(425) 555-0101", "4255550101", "+1 (425) 5550101"],
        ["+44 1632 960001", "01632 960001"],
    ]
    people = [
        Employee(f"{'abcd'[group]}{n}", "Ada", phone=phone)
        for group, spellings in enumerate(numbers)
        for n, phone in enumerate(spellings)
    ]
    people[-1] = replace(people[-1], phone="07700 900123 / 01632 960001")
    fill(store, people)
    for group, spellings in zip("abcd", numbers, strict=True):
        for typed in spellings:
            search = Search(today=NOW.today, query="ada " + typed.removesuffix(" x12"), limit=20)
            for staff in store, StaffInMemory(people):
                expected = [person for person in people if person.id.startswith(group)]
                assert (await staff.search(search)).page == expected, typed


@pytest.mark.parametrize("seed", range(3))
async def test_the_store_draws_the_chart_that_everyones_lines_give(store, monkeypatch, seed):
    rng = random.Random(seed)
    ids = [str(number) for number in range(40)]
    people = [
        Employee(
            each,
            rng.choice("ABCDEF"),
            manager_id=rng.choice([None, "gone", *ids[:20]]),
            stated_status=rng.choice(["active", "active", "inactive"]),
        )
        for each in ids
    ]
    fill(store, people)
    for _ in range(12):
        room, hidden = rng.choice([2, 9, 500]), rng.sample(ids[1:], rng.choice([0, 5]))
        for module in chart, stored_chart:
            monkeypatch.setattr(module, "MAX_CHART_PEOPLE", room)
        top = rng.choice([None, rng.choice([each for each in ids[:20] if each not in hidden])])
        depth, with_inactive = rng.choice([None, None, 0, 1]), rng.random() < 0.3
        ours = VisibleStaff(store, lambda each, hidden=hidden: each not in hidden, HiddenIds())
        theirs = StaffInMemory([person for person in people if person.id not in hidden])
        got, expected = [
            await chart.org_chart(Access(staff, NOW, ()), top, depth, with_inactive=with_inactive)
            for staff in (ours, theirs)
        ]
        assert got == expected
