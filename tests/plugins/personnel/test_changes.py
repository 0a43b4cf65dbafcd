"""Changes, through the gateway. Everyone here is fictional."""

from datetime import datetime, timedelta

import anyio
from hypothesis import given
from hypothesis import strategies as st

from regleta.text import one_edit_apart
from tests.plugins.personnel.calling import CONFIG, call, found, refusal

STAFF = """id,name,job title,manager id,hire date,exit date,Union
001,Top,Chief,,2015-01-01,,North
002,Middle,Lead,001,2016-01-01,,
003,Low,Clerk,002,2017-01-01,,
004,Gone,Clerk,002,2017-01-01,2020-01-31,
"""


def today(plus=0):
    return str(datetime.now().astimezone().date() + timedelta(days=plus))


async def test_the_sample_cannot_be_changed(connect):
    async with connect(CONFIG, agent="hr") as client:
        for tool, arguments in [
            ("create_employee", {"name": "Li"}),
            ("update_employee", {"id": "1", "title": "x"}),
            ("deactivate_employee", {"id": "1"}),
        ]:
            text = await refusal(client, tool, **arguments)
            assert ("read-only" in text, "personnel import" in text) == (True, True)


async def test_a_working_life_and_its_history(connect, run_import, store):
    run_import(STAFF)
    async with connect(CONFIG, agent="hr") as client:
        new = await call(client, "create_employee", name=" Li  Wén ", manager_id="002", salary=10, phone="1")
        assert (new["id"], new["name"], new["status"]) == ("005", "Li Wén", "active")
    async with connect(CONFIG, agent="bot") as client:
        assert await found(client, query="wen li") == ["005"]
        changed = await call(client, "update_employee", id="005", title="Cook", name=None, clear=["phone"])
        assert (changed["name"], changed["title"], changed["phone"]) == ("Li Wén", "Cook", None)
        for _ in range(2):
            gone = await call(client, "deactivate_employee", id="005")
            assert (gone["status"], gone["left_on"]) == ("inactive", today())
        assert await found(client, query="wen") == []
        assert (await call(client, "headcount"))["total"] == 3
        assert (await call(client, "headcount", on=today(-1)))["total"] == 4
        back = await call(client, "update_employee", id="005", status="active")
        assert (back["status"], back["left_on"]) == ("active", None)
    history = store.history("005", 10)
    assert [(change.action, change.author.agent) for change in history] == [
        ("updated", "bot"),
        ("deactivated", "bot"),
        ("updated", "bot"),
        ("created", "hr"),
    ]
    assert history[2].fields == {"title": (None, "Cook"), "phone": ("1", None)}


async def test_leaving_later_rehiring_and_extra_columns(connect, run_import):
    run_import(STAFF)
    async with connect(CONFIG, agent="hr") as client:
        leaving = await call(client, "deactivate_employee", id="003", left_on=today(10))
        assert (leaving["status"], "stay active" in leaving["note"]) == ("active", True)
        assert (await call(client, "headcount", on=today(11)))["total"] == 2
        assert (await call(client, "deactivate_employee", id="004"))["left_on"] == "2020-01-31"
        assert (await call(client, "update_employee", id="004", hired_on="2024-01-01"))["status"] == "active"
        changed = await call(client, "update_employee", id="001", extra={"Union": "", "Shoe": 41})
        assert changed["extra"] == {"Shoe": "41"}
        await call(client, "update_employee", id="001", salary=20, currency="£", pay_period="hour")
        raised = await call(client, "update_employee", id="001", salary=21)
        assert (raised["salary"], raised["currency"], raised["pay_period"]) == (21, "GBP", "hour")


async def test_a_wrong_change_is_refused_whole(connect, run_import, stored):
    run_import(STAFF)
    before = stored()
    async with connect(CONFIG, agent="hr") as client:
        for tool, arguments, message in [
            ("update_employee", {"id": "001", "title": "x", "manager_id": "003"}, "cycle"),
            ("update_employee", {"id": "001", "manager_id": "001"}, "cycle"),
            ("update_employee", {"id": "001", "manager_id": "9"}, "No employee has the id '9'"),
            ("update_employee", {"id": "003", "manager_id": "004"}, "has left"),
            ("update_employee", {"id": "9", "title": "x"}, "No employee has the id '9'"),
            ("update_employee", {"id": "001"}, "nothing to change"),
            ("update_employee", {"id": "001", "title": " "}, "is blank"),
            ("update_employee", {"id": "001", "title": "a\0b"}, "control character"),
            ("update_employee", {"id": "001", "title": "x", "clear": ["title"]}, "both set and cleared"),
            ("update_employee", {"id": "001", "left_on": "2014-12-31"}, "before the hire date"),
            ("update_employee", {"id": "001", "birth_date": today(1)}, "future"),
            ("update_employee", {"id": "001", "currency": "lots"}, "no currency"),
            ("update_employee", {"id": "001", "salary": -1}, "greater than or equal to 0"),
            ("deactivate_employee", {"id": "001", "left_on": "2014-12-31"}, "before the hire date"),
            ("create_employee", {"id": "004", "name": "Again"}, "is taken"),
            ("create_employee", {"id": "7", "name": "Own", "manager_id": "7"}, "cycle"),
        ]:
            assert message in await refusal(client, tool, **arguments)
    assert stored() == before


async def test_two_updates_at_once_cannot_make_a_cycle(connect, run_import, stored):
    run_import("id,name\n" + "".join(f"{side}{n},Someone\n" for side in "ab" for n in range(8)))
    async with connect(CONFIG, agent="bot") as client, anyio.create_task_group() as tasks:
        for n in range(8):
            for one, other in "ab", "ba":
                change = {"id": f"{one}{n}", "manager_id": f"{other}{n}"}
                tasks.start_soon(client.call_tool, "personnel_update_employee", change)
    staff = stored()
    assert all(bool(staff[f"a{n}"].manager_id) != bool(staff[f"b{n}"].manager_id) for n in range(8))


@given(st.text("abc", max_size=4), st.text("abc", max_size=4))
def test_a_typo_is_one_edit(typed, meant):
    splits = [(typed[:at], typed[at:]) for at in range(len(typed) + 1)]
    edits = {left + right[1:] for left, right in splits}
    edits |= {left + right[1::-1] + right[2:] for left, right in splits}
    edits |= {left + letter + right[cut:] for left, right in splits for letter in "abc" for cut in (0, 1)}
    assert one_edit_apart(typed, meant) == (meant in edits - {typed})
