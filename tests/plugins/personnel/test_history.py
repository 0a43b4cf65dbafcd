"""The tool `changes`, and the pages of the history behind it. Everyone here is fictional."""

import json
import random
from datetime import UTC, date, datetime, timedelta

from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.domain.editing import Author, Change
from regleta_personnel.domain.employee import Employee
from regleta_personnel.domain.history import HistoryQuery
from tests.plugins.personnel.calling import CONFIG, call, refusal

STAFF = "id,name,title,salary\n1,Ada Finch,Clerk,100\n2,Bo Wren,Cook,200\n"


def denying(*entries):
    return f"{CONFIG}deny = {json.dumps(entries)}\n"


async def test_without_the_scope_a_sensitive_change_leaves_no_trace(connect, run_import):
    run_import(STAFF)
    questions = [{}, {"id": "1"}, {"field": "left_on"}, {"field": "status"}, {"limit": 1}]
    async with connect(CONFIG, "hr") as hr, connect(CONFIG, "bot") as bot:
        await call(hr, "update_employee", id="1", title="Chief", salary=150)
        before = [await call(bot, "changes", **question) for question in questions]
        await call(hr, "update_employee", id="1", salary=175, birth_date="1990-01-02", extra={"Grade": "B"})
        await call(hr, "deactivate_employee", id="1", left_on="2999-01-01")
        assert [await call(bot, "changes", **question) for question in questions] == before

        newest, *created = before[0]["items"]
        assert (newest["id"], newest["name"], newest["agent"]) == ("1", "Ada Finch", "hr")
        assert newest["fields"] == {"title": {"old": "Clerk", "new": "Chief"}}
        assert [(each["action"], "file" in each) for each in created] == [("created", False)] * 2
        assert (await call(bot, "changes", cursor=before[-1]["next"]))["items"] == created
        assert len({await refusal(bot, "changes", field=each) for each in ("salary", "extra.X", "no")}) == 1

        pay = await call(hr, "changes", field="salary")
        assert [each["fields"]["salary"]["new"] for each in pay["items"]] == ["175.0", "150.0"]
        assert (await call(hr, "changes"))["total"] == 5
        assert "no field 'pay'" in await refusal(hr, "changes", field="pay")


async def test_a_leaving_that_was_planned_shows_from_its_day_if_it_stood(data_dir, url):
    staff, author = LocalStaff("personnel", data_dir, url), Author("hr", datetime(2024, 5, 1, tzinfo=UTC))
    for each in "ab":
        await staff.store.create(each, {}, author)
        for day in 10, 20:
            await staff.store.deactivate(each, date(2024, 5, day), author)
    await staff.store.update("b", {"left_on": None}, author)
    left = [("a", {"left_on": (None, "2024-05-20")})]
    for day, shown in (19, []), (20, left):
        for field, creations in (None, [("b", {}), ("a", {})]), ("left_on", []):
            page = await staff.store.changes(HistoryQuery(field=field, today=date(2024, 5, day), limit=9))
            found = [(each.employee_id, each.fields) for each in page.changes]
            assert (sorted(found, key=str), page.total) == (sorted(shown + creations, key=str), len(found))
    await staff.close()


async def test_a_policy_hides_people_and_closes_the_other_ways_to_them(connect, run_import):
    run_import(STAFF)
    async with connect(denying("employee://1", "personnel_get_employee"), "bot") as bot:
        answer = await call(bot, "changes")
        assert ([each["id"] for each in answer["items"]], answer["total"]) == (["2"], 1)
        assert "policy" in await refusal(bot, "changes", id="2")
    async with connect(denying("employee://1", "personnel_search_employees"), "bot") as bot:
        assert "Give an id" in await refusal(bot, "changes")
        assert (await call(bot, "changes", id="2"))["total"] == 1
        hidden, unknown = [await refusal(bot, "changes", id=each) for each in "19"]
        assert hidden.replace("1", "9") == unknown


async def test_an_imports_changes_are_found_by_each_extra_column(data_dir, url):
    staff, author = LocalStaff("personnel", data_dir, url), Author("hr", datetime(2024, 5, 1, tzinfo=UTC))
    columns = {"1": "A", "2": "AB", "3": "A", "4": "B", "5": "AB", "6": ""}
    changed = [
        (Employee(n), Employee(n, "Al", extra=dict.fromkeys(each, "x"))) for n, each in columns.items()
    ]
    with staff.store.importing() as transaction:
        transaction.save(changed, {}, author)
    for column, ids in ("A", "5321"), ("B", "542"), ("C", ""):
        page = await staff.store.changes(HistoryQuery(field=f"extra.{column}", sensitive=True, limit=9))
        assert ([each.employee_id for each in page.changes], page.total) == (list(ids), len(ids))
    await staff.close()


async def test_pages_agree_with_a_plain_reading_of_the_history(data_dir, url):
    chance, start = random.Random(1), datetime(2024, 5, 1, tzinfo=UTC)
    names = ["title", "left_on", "salary", "currency", "extra.Año", "extra.año"]
    values = [None, "2024-04-01", "2024-05-02", "2024-09-01"]
    history = [
        Change(
            chance.choice("abc"),
            "updated",
            Author("hr", start + timedelta(hours=3 * number)),
            {name: tuple(chance.sample(values, 2)) for name in chance.sample(names, chance.randint(1, 2))},
        )
        for number in range(25)
    ]
    staff = LocalStaff("personnel", data_dir, url)
    for change in history:
        await staff.store.record(change)
    for _ in range(40):
        sensitive = chance.random() < 0.5
        query = HistoryQuery(
            employee_id=chance.choice([None, None, "a"]),
            field=chance.choice([None, "extra", *names] if sensitive else [None, *names[:2]]),
            since=chance.choice([None, date(2024, 5, 2)]),
            sensitive=sensitive,
            hidden=frozenset(chance.choice(["", "b"])),
            offset=chance.choice([0, 2]),
            limit=4,
        )
        expected = [
            change
            for change in map(query.narrowed, reversed(history))
            if change.fields
            and query.employee_id in (None, change.employee_id)
            and change.employee_id not in query.hidden
            and change.author.today >= (query.since or date.min)
        ]
        page = await staff.store.changes(query)
        assert (page.changes, page.total) == (expected[query.offset :][:4], len(expected)), query
    await staff.close()
