"""Days that are still to come: a leaving date is sensitive, and a hire is not active. All are fictional."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from datetime import date, datetime, timedelta

from regleta_personnel.adapters.local import LocalStaff
from regleta_personnel.application.queries import export_rows
from regleta_personnel.domain.editing import Author
from regleta_personnel.domain.employee import Employee
from tests.plugins.personnel.calling import CONFIG, call, found, refusal

NOW = datetime.now().astimezone()
IDS = [str(n) for n in range(24)]
CHANGING = ("personnel_create_employee", "personnel_update_employee", "personnel_deactivate_employee")
_MOMENT = re.compile(r"[T ]\d\d:\d\d[\d:.]*")


def day(plus):
    return NOW.date() + timedelta(plus)


def save(store, people, days_ago):
    with store.importing() as transaction:
        before = transaction.employees()
        author = Author("admin", NOW - timedelta(days_ago), "staff.csv")
        transaction.save([(before.get(each.id), each) for each in people], {}, author)


def fill(store, *, with_plans):
    """Plans are there from the start, made alone or with another change, moved, and withdrawn."""
    rng = random.Random(1)
    people = [
        Employee(
            each,
            f"Name {rng.choice('ABC')}",
            department=rng.choice(["Sales", "Audit"]),
            manager_id=rng.choice(IDS[:4]),
            hired_on=rng.choice([None, day(-900), day(-900), day(-50), day(5)]),
            left_on=rng.choice([None] * 8 + [day(-30), day(0)]),
            stated_status=rng.choice([None] * 4 + ["active", "inactive", "inactive"]),
        )
        for each in IDS
    ]
    for days_ago, ahead in (90, [-20, 30]), (60, [-10, 1]), (40, [3, 400]), (2, [1, 10, 400]):
        people = [replace(each, title=f"Grade {days_ago}") if rng.random() < 0.3 else each for each in people]
        people = [
            replace(each, hired_on=day(-5)) if days_ago == 2 and rng.random() < 0.2 else each
            for each in people
        ]
        plans = [day(rng.choice(ahead)) if rng.random() < 0.7 else None for _ in people]
        planned = [
            replace(each, left_on=each.left_on or plan) for each, plan in zip(people, plans, strict=True)
        ]
        save(store, planned if with_plans else people, days_ago)


def some_arguments(rng, schema):
    """From the tool's own schema, so that a new tool or argument is tried without being named here."""
    words = {
        "id": IDS,
        "manager_id": IDS[:6],
        "query": ["name", "nmae", str(day(10))],
        "department": ["Sales", "Audit"],
        "title": ["Grade"],
        "by": ["department", "title", "manager_id", "hire_year", "left_on", "status"],
        "field": ["left_on", "status", "title"],
    }

    def value(name, described):
        described = described.get("anyOf", [described])[0]
        if choices := described.get("enum") or ("const" in described and [described["const"]]):
            return rng.choice(choices + [each for each in choices if "left" in each] * 3)
        if described.get("format") == "date":
            return str(day(rng.choice([-400, -35, -15, -1, 0, 1, 2, 20, 500])))
        if described["type"] == "array":
            return [value(name, described["items"])]
        by_type = {"boolean": [True, False], "integer": [2, 12]}
        return rng.choice(words.get(name) or by_type.get(described["type"], [None]))

    properties = schema["properties"]
    chance = min(0.6, 2 / (len(properties) or 1))
    return {
        name: value(name, described)
        for name, described in properties.items()
        if name in schema.get("required", ()) or rng.random() < chance
    } | ({"name": "Name D"} if "name" in schema.get("required", ()) else {})


async def conversation(client):
    """Every answer and error, before and after some changes."""
    rng = random.Random(2)
    tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    reading = sorted(tools.keys() - CHANGING)
    heard = []
    for each in IDS[:4]:
        heard.append(
            ("resource", each, False, (await client.read_resource(f"employee://{each}")).contents[0].text)
        )
        prompt = await client.get_prompt("personnel_onboarding", {"id": each})
        heard.append(("prompt", each, False, prompt.messages[0].content.text))
    pointed = [
        ("personnel_search_employees", {"sort": "-left_on", "status": "all"}),
        ("personnel_search_employees", {"left_from": str(day(-1))}),
        *(("personnel_headcount", {"on": str(day(plus))}) for plus in (-15, -1, 1, 20)),
        ("personnel_turnover", {"start": str(day(-100)), "end": str(day(0))}),
        ("personnel_turnover", {"start": str(day(0)), "end": str(day(500)), "by": "department"}),
        ("personnel_statistics", {"measure": "tenure", "status": "all"}),
        ("personnel_changes", {}),
    ]
    asked = [
        *pointed,
        *((name, some_arguments(rng, tools[name])) for name in reading * 2),
        *(("personnel_update_employee", {"id": each, "clear": ["left_on"]}) for each in IDS[:4]),
        *(("personnel_update_employee", {"id": each, "status": "active"}) for each in IDS[4:12]),
        *(("personnel_update_employee", {"id": each, "hired_on": str(day(20))}) for each in IDS[12:16]),
        ("personnel_create_employee", {"name": "Name E"}),
        *(("personnel_deactivate_employee", {"id": each}) for each in IDS[16:20]),
        *(
            (CHANGING[1 + n % 2], {"id": each, "left_on": str(day((1, 10, 400)[n % 3]))})
            for n, each in enumerate(IDS[::2] + IDS[21::2])
        ),
        *((name, some_arguments(rng, tools[name])) for name in CHANGING * 2),
        *pointed,
        *((name, some_arguments(rng, tools[name])) for name in reading),
    ]
    for name, arguments in asked:
        result = await client.call_tool(name, arguments)
        heard.append((name, arguments, result.is_error, _MOMENT.sub("", result.content[0].text)))
    assert {name for name, _, failed, _ in heard if not failed} >= tools.keys()
    return heard


async def test_stores_that_differ_only_in_planned_leaving_answer_alike_without_the_scope(connect, tmp_path):
    heard = []
    for with_plans in True, False:
        url = f"sqlite:///{tmp_path}/{with_plans}.db"
        store = LocalStaff("personnel", tmp_path, url).store
        fill(store, with_plans=with_plans)
        planned = Counter(
            each.stated_status for each in store.everyone() if (each.left_on or date.min) > day(0)
        )
        assert len(planned) == (3 if with_plans else 0)
        mount = f'[mounts.personnel]\nplugin = "personnel"\nsettings.database_url = {json.dumps(url)}\n'
        async with connect(f'{mount}[agents.bot]\nallow = ["personnel"]', "bot") as client:
            heard.append(await conversation(client))
    assert [(one, other) for one, other in zip(*heard, strict=True) if one != other] == []


async def test_a_planned_leaving_date_needs_the_scope_and_outlives_other_changes(connect, store, stored):
    leaver = Employee("1", "Ada Finch", hired_on=day(-90), left_on=day(10))
    save(store, [leaver, replace(leaver, id="2", stated_status="inactive")], 1)
    async with connect(CONFIG + 'deny = ["personnel_deactivate_employee"]', "bot") as client:
        for change in {"id": "1", "clear": ["left_on"]}, {"id": "2", "status": "active"}:
            answer = await call(client, "update_employee", **change)
            assert (answer["status"], answer["left_on"], "was kept" in answer["note"]) == (
                "active",
                None,
                True,
            )
        for dates in {"hired_on": str(day(5))}, {"left_on": str(day(5))}, {"left_on": str(day(99))}:
            assert "policy" in await refusal(client, "update_employee", id="1", **dates)
    assert stored() == {"1": leaver, "2": replace(leaver, id="2")}
    async with connect(CONFIG, "bot") as client:
        for tool, last in ("update_employee", day(99)), ("deactivate_employee", day(20)):
            replaced = str(stored()["2"].left_on)
            answer = await call(client, tool, id="2", left_on=str(last))
            assert (answer["status"], answer["left_on"], stored()["2"].left_on) == ("active", str(last), last)
            assert store.history("2", 1)[0].fields == {"left_on": (replaced, str(last))}
            assert (await call(client, "get_employee", id="2"))["left_on"] is None
        assert (await call(client, "deactivate_employee", id="2"))["left_on"] == str(day(0))
    async with connect(CONFIG, "hr") as client:
        assert (await call(client, "get_employee", id="1"))["left_on"] == str(day(10))
        assert (await call(client, "headcount", on=str(day(11))))["total"] == 0
        prompt = await client.get_prompt("personnel_onboarding", {"id": "1"})
        assert str(day(10)) not in prompt.messages[0].content.text
        assert (await call(client, "update_employee", id="1", clear=["left_on"]))["left_on"] is None


async def test_whoever_asks_about_leavers_to_come_is_told_that_it_needs_the_scope(connect, store):
    save(store, [Employee("1", "Ada Finch", left_on=day(-5))], 1)
    asked = [{"left_from": day(1)}, {"left_from": day(-9)}, {"left_to": day(1)}, {"left_to": day(0)}, {}]
    for agent, told in ("bot", [True, True, True, False, False]), ("hr", [False] * 5):
        async with connect(CONFIG, agent) as client:
            for tool in "search_employees", "headcount":
                answers = [await call(client, tool, **{k: str(v) for k, v in each.items()}) for each in asked]
                assert ["personnel:sensitive" in each.get("note", "") for each in answers] == told


async def test_every_tool_agrees_that_a_future_hire_has_not_started(connect, run_import, store, stored):
    run_import(
        "id,name,department,manager_id,hired_on,status\n1,Ada Finch,Board,,2016-01-01,Active\n"
        f"2,Bo Wren,Audit,1,{day(5)},Active\n3,Cy Lark,Board,1,2020-01-01,Active\n"
    )
    async with connect(CONFIG, "bot") as client:
        hire = await call(client, "get_employee", id="2")
        assert (hire["status"], f"start on {day(5)}" in hire["note"]) == ("inactive", True)
        assert await found(client) == ["1", "3"]
        assert await found(client, status="inactive") == ["2"]
        assert "started" in (await call(client, "search_employees", query="wren"))["note"]
        assert [each["id"] for each in (await call(client, "org_chart"))["roots"][0]["reports"]] == ["3"]
        assert (await call(client, "list_departments"))["items"] == [{"name": "Board", "headcount": 2}]
        assert [(await call(client, "headcount", on=str(day(n))))["total"] for n in (0, 4, 5)] == [2, 2, 3]
        plan = (await client.get_prompt("personnel_onboarding", {"id": "2"})).messages[0].content.text
        assert all(fact in plan for fact in ("Bo Wren", "Ada Finch", "Cy Lark", f"start on {day(5)}"))
        assert (await call(client, "update_employee", id="3", manager_id="2"))["manager_id"] == "2"
        await call(client, "create_employee", name="Di Stork", hired_on=str(day(5)))
        assert "note" not in await call(client, "deactivate_employee", id="4")
    assert [stored()[each].status(day(5)) for each in "24"] == ["active", "inactive"]
    assert store.history("4", 1)[0].action == "deactivated"


def test_an_export_neither_calls_a_future_hire_active_nor_calls_off_the_hire(run_import, stored):
    hire = Employee("1", "Bo Wren", hired_on=day(5))
    people = [hire, replace(hire, id="2", stated_status="inactive")]
    headers, *rows = export_rows(people, day(0))
    assert [row[headers.index("status")] for row in rows] == [None, "inactive"]
    run_import("\n".join(",".join(str(cell or "") for cell in row) for row in [headers, *rows]))
    assert list(stored().values()) == people
