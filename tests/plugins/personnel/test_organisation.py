"""Charts and counts, through the gateway. Everyone here is fictional."""

from hypothesis import given
from hypothesis import strategies as st

from regleta_personnel.domain.organisation import Chart, Line
from tests.plugins.personnel.calling import CONFIG, call, refusal


def outline(branches):
    return {branch["id"]: outline(branch["reports"]) for branch in branches}


async def chart(client, **arguments):
    return outline((await call(client, "org_chart", **arguments))["roots"])


async def counts(client, **arguments):
    answer = await call(client, "headcount", **arguments)
    return answer["total"], {group["value"]: group["count"] for group in answer["groups"]}


async def test_the_chart(connect):
    async with connect(CONFIG, agent="bot") as client:
        assert await chart(client, depth=1) == {"1": {"4": {}, "12": {}, "3": {}, "2": {}}}
        assert await chart(client, id="3") == {"3": {"8": {"10": {}}}}
        assert await chart(client, id="3", depth=1, include_inactive=True) == {"3": {"8": {}, "9": {}}}
        answer = await call(client, "org_chart", id="8", depth=0)
        assert [manager["id"] for manager in answer["managers"]] == ["3", "1"]
        assert (answer["roots"][0]["direct_reports"], answer["roots"][0]["reports"]) == (1, [])
        assert "No employee has the id '99'" in await refusal(client, "org_chart", id="99")


async def test_the_chart_survives_cycles_and_managers_who_are_gone(connect, run_import):
    run_import(
        "id,name,manager id,exit date\n"
        "a,A,b,\nb,B,a,\nc,C,b,\nself,Self,self,\n"
        "top,Top,,\ngone,Gone,top,2020-01-31\nkept,Kept,gone,\nlost,Lost,nobody,\n"
    )
    async with connect(CONFIG, agent="bot") as client:
        whole = await call(client, "org_chart")
        assert outline(whole["roots"]) == {"a": {"b": {"c": {}}}, "lost": {}, "self": {}, "top": {"kept": {}}}
        assert "cycle of managers, cut here: 'a', 'b'" in whole["note"]
        assert "cut here: 'self'" in whole["note"]
        assert "if any: 2 shown" in whole["note"]
        assert await chart(client, id="b") == {"b": {"a": {}, "c": {}}}
        assert await chart(client, id="gone") == {"gone": {"kept": {}}}
        assert "note" not in await call(client, "org_chart", id="top", include_inactive=True)


async def test_the_chart_says_so_when_the_data_has_no_managers(connect, run_import):
    run_import("id,name\n1,Chief\n2,Clerk\n")
    async with connect(CONFIG, agent="bot") as client:
        for arguments in {}, {"id": "1"}:
            assert "names no manager" in (await call(client, "org_chart", **arguments))["note"]
        await call(client, "update_employee", id="2", manager_id="1")
        for arguments in {}, {"id": "1", "depth": 0}, {"id": "2"}:
            assert "note" not in await call(client, "org_chart", **arguments)


async def test_a_wide_or_deep_chart_is_cut(connect, run_import):
    wide = [f"w{n},Wide {n},w" for n in range(600)]
    deep = [f"d{n},Deep {n},d{n - 1}" for n in range(1, 3000)]
    run_import("\n".join(["id,name,manager id", "w,Wide,", "d0,Deep,", *wide, *deep]))
    async with connect(CONFIG, agent="bot") as client:
        answer = await call(client, "org_chart", id="w")
        assert (answer["roots"][0]["direct_reports"], len(answer["roots"][0]["reports"])) == (600, 499)
        assert "cut at 500" in answer["note"]
        answer = await call(client, "org_chart", id="d1500")
        assert (str(outline(answer["roots"])).count("d1"), len(answer["managers"])) == (21, 20)
        assert "20 levels" in answer["note"]


@given(
    st.dictionaries(st.sampled_from("abcdefg"), st.builds(Line, st.sampled_from("abcdefgh"), st.booleans())),
    st.booleans(),
)
def test_everyone_who_is_shown_is_in_the_chart_once(lines, with_inactive):
    forest = Chart(lines, with_inactive=with_inactive)
    reached = list(forest.reports(None))
    for person in reached:
        reached += forest.reports(person)
    assert sorted(reached) == sorted(name for name, line in lines.items() if line.active or with_inactive)


async def test_headcount_on_a_day(connect, run_import):
    run_import(
        "id,name,department,hire date,exit date,status,Union\n"
        "1,A,Diseño,2020-01-01,,active,North\n"
        "2,B,Diseño,2020-06-01,2021-06-30,terminated,North\n"
        "3,C,DISENO,2021-06-30,,active,South\n"
        "4,D,,,,active,\n"
        "5,E,Sales,2019-01-01,,terminated,\n"
        "6,F,Sales,2999-01-01,,active,\n"
    )
    async with connect(CONFIG, agent="hr") as client:
        assert await counts(client) == (3, {})
        assert await counts(client, by="department", on="2021-06-30") == (4, {"Diseño": 3, None: 1})
        assert await counts(client, by="hire_year", on="2021-07-01") == (3, {2020: 1, 2021: 1, None: 1})
        assert await counts(client, by="extra.Union", on="2021-06-29") == (3, {"North": 2, None: 1})
        assert (await counts(client, on="2999-01-01"))[0] == 4
        note = (await call(client, "headcount", on="2020-01-01"))["note"]
        assert ("hire date is unknown: 1" in note, "unknown date: 1" in note) == (True, True)
        assert "Nobody has a value" in (await call(client, "headcount", by="extra.Shoe"))["note"]
        assert "hire_year" in await refusal(client, "headcount", by="shoe")


async def test_departments(connect):
    async with connect(CONFIG, agent="bot") as client:
        items = (await call(client, "list_departments"))["items"]
        assert [(item["name"], item["headcount"]) for item in items] == [
            ("Engineering", 4),
            ("Finance", 1),
            ("Management", 1),
            ("People", 2),
            ("Sales", 3),
        ]
