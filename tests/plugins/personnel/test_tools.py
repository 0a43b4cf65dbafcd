"""Finding people, through the gateway. Everyone here is fictional."""

import json
from importlib.util import find_spec

import pytest
from mcp import MCPError

from regleta import RegletaError
from tests.plugins.personnel.calling import CONFIG, call, found, refusal

STAFF = """id,name,job title,department,exit date,salary,birth date,Union
1,Łukasz Sørensen,Manager,Diseño,,51234,1980-07-19,Zephyr
2,Ana O'Brien,Designer,Diseño,,,,
3,Bo Gone,Designer,Diseño,2020-01-31,,,
4,Zoe Diseño,Chef 2,Kitchen,,,,
A/5 é,田中太郎,100% Chef,Kitchen,,,,
"""
SENSITIVE = {"salary": 51234, "birth_date": "1980-07-19", "extra": {"Union": "Zephyr"}}


async def read(client, employee_id):
    return json.loads((await client.read_resource(f"employee://personnel/{employee_id}")).contents[0].text)


async def test_the_sample_says_so_and_lasts_until_an_import_succeeds(connect, run_import):
    async with connect(CONFIG, agent="bot") as client:
        with pytest.raises(RegletaError):
            run_import("id,name\nx,\n")
        assert "fictional sample" in (await call(client, "get_employee", id="1"))["note"]
        assert "fictional sample" in (await call(client, "search_employees"))["note"]
        assert "fictional sample" in (await read(client, "1"))["note"]

        run_import("id,name\nx,Ana\n")
        answer = await call(client, "search_employees", status="all")
        assert (answer.keys(), answer["total"]) == ({"items", "total", "next"}, 1)
        assert (await client.call_tool("personnel_get_employee", {"id": "1"})).is_error


async def test_search(connect, run_import):
    run_import(STAFF)
    async with connect(CONFIG, agent="bot") as client:
        assert await found(client, query="SORENSEN lukasz") == ["1"]
        assert await found(client, query="ana") == ["2"]
        assert await found(client, query="obrien") == await found(client, query="O’Brien") == ["2"]
        assert await found(client, query="太郎") == ["A/5 é"]
        assert await found(client, query="diseno") == ["4", "2", "1"]
        assert await found(client, query="2") == ["2", "4"]
        assert await found(client, query="%") == await found(client, query="' OR 1=1 --") == []
        assert await found(client, department="diseno") == ["2", "1"]
        assert await found(client, department="diseno", status="all") == ["2", "3", "1"]
        assert await found(client, status="inactive") == ["3"]
        assert "'Diseño', 'Kitchen'" in (await call(client, "search_employees", department="Art"))["note"]


async def test_a_typo_is_forgiven_only_where_nothing_matches_as_typed(connect, run_import):
    run_import(
        "id,name,exit date\n1,Jon Berg,\n2,John Smith,\n3,Marta Gil,2020-01-31\n4,Maria Gil,\n1001,X,\n"
    )
    async with connect(CONFIG, agent="bot") as client:
        assert await found(client, query="jon") == ["1"]
        for query in "jon smith", "smtih", "smiith", "smth john", "snith":
            answer = await call(client, "search_employees", query=query)
            assert [person["id"] for person in answer["items"]] == ["2"]
            assert "typo" in answer["note"]
        assert await found(client, query="snitj") == await found(client, query="1002") == []
        gone = await call(client, "search_employees", query="marta gil")
        assert (gone["total"], "have left" in gone["note"]) == (0, True)


async def test_a_note_tells_of_those_whom_the_status_keeps_out(connect, run_import):
    run_import(
        "id,name,department,hire date,exit date\n"
        "1,Maria Gil,Sales,2019-02-01,\n2,Marta Gil,Sales,2019-03-01,2020-01-31\n"
        "3,Owen Pike,Mill,2018-01-01,2020-01-31\n"
    )
    async with connect(CONFIG, agent="bot") as client:
        for arguments, ids, note in [
            ({"department": "sales", "hired_from": "2019-01-01"}, ["1"], "have left match too (1)"),
            ({"department": "mill"}, [], "Only people who have left match (1)"),
            ({"query": "owen pkie"}, [], "Only people who have left match (1)"),
            ({"query": "maria", "status": "inactive"}, [], "Only people who still work here match (1)"),
            ({"department": "sales", "title": "cooks"}, [], "headcount by title"),
        ]:
            answer = await call(client, "search_employees", **arguments)
            assert [person["id"] for person in answer["items"]] == ids
            assert note in answer["note"]


async def test_filters_and_sorting(connect):
    async with connect(CONFIG, agent="hr") as client:
        assert await found(client, title="ENGINEER") == ["7"]
        assert await found(client, title="executive account", status="all") == ["8", "9"]
        assert await found(client, location="lima") == ["6", "10"]
        assert await found(client, manager_id=2) == ["7", "6", "5"]
        assert await found(client, department="sales", hired_from="2020-11-09", hired_to="2024-06-09") == [
            "8"
        ]
        assert await found(client, sort="-hired_on", limit=2) == ["10", "11"]
        assert await found(client, sort="-salary", limit=2) == ["1", "2"]
        assert await found(client, title="!") == []
        assert (
            "No employee has the id 'Ana'"
            in (await call(client, "search_employees", manager_id="Ana"))["note"]
        )
        assert "is after" in await refusal(
            client, "search_employees", hired_from="2021-01-01", hired_to="2020-01-01"
        )
        for number in 0, "86400", 2024:
            assert "like 2024-12-31" in await refusal(client, "search_employees", hired_from=number)


async def test_the_onboarding_prompt_names_the_team_and_nothing_sensitive(connect):
    async with connect(CONFIG, agent="hr") as client:
        text = (await client.get_prompt("personnel_onboarding", {"id": "6"})).messages[0].content.text
        facts = json.loads(text[text.index("{") :])
        assert (facts["employee"]["name"], facts["manager"]["id"]) == ("José Ángel Muñiz", "2")
        assert [mate["id"] for mate in facts["teammates"]] == ["7", "5"]
        assert "fictional" in facts["note"]
        assert not any(word in text for word in ("salary", "birth", "permanent"))
        with pytest.raises(MCPError, match="No employee has the id '99'"):
            await client.get_prompt("personnel_onboarding", {"id": "99"})


async def test_pages_cover_everyone_once(connect, run_import):
    run_import(STAFF)
    async with connect(CONFIG, agent="bot") as client:
        first = await call(client, "search_employees", limit=2)
        second = await call(client, "search_employees", limit=2, cursor=first["next"])
        assert [person["id"] for person in first["items"] + second["items"]] == await found(client)
        assert (first["total"], second["total"], second["next"]) == (4, 4, None)


async def test_sensitive_fields_need_the_scope(connect, run_import):
    run_import(STAFF)
    for agent, shown, ids in ("hr", SENSITIVE, ["1"]), ("bot", {}, []):
        async with connect(CONFIG, agent=agent) as client:
            listed = (await call(client, "search_employees", query="lukasz"))["items"][0]
            for person in await call(client, "get_employee", id="1"), await read(client, "1"), listed:
                assert {field: person[field] for field in SENSITIVE if field in person} == shown
            for query in "51234", "1980-07-19", "zephyr":
                assert await found(client, query=query) == ids
                assert (await call(client, "search_employees", query=query))["total"] == len(ids)


async def test_without_the_scope_nothing_sensitive_can_be_used_or_guessed(connect, run_import):
    run_import(STAFF)
    async with connect(CONFIG, agent="bot") as client:
        refusals = [
            await refusal(client, tool, **arguments)
            for tool, arguments in [
                ("search_employees", {"sort": "-salary"}),
                ("search_employees", {"sort": "birth_date"}),
                ("create_employee", {"name": "Li", "salary": 0}),
                ("update_employee", {"id": "1", "birth_date": "1990-01-01"}),
                ("update_employee", {"id": "1", "extra": {"Union": ""}}),
                ("update_employee", {"id": "1", "clear": ["salary"]}),
                *(("headcount", {"by": by}) for by in ("salary", "birth_year", "extra.Union", "extra.None")),
            ]
        ]
        assert all("needs the scope personnel:sensitive" in text for text in refusals)
        assert len(set(refusals[-4:])) == 1
        assert await found(client, query="zephir") == []
        answers = [
            await call(client, "update_employee", id="1", title="Boss", salary=None),
            await call(client, "org_chart"),
            await call(client, "deactivate_employee", id="1"),
        ]
        assert not any(secret in str([refusals, answers]) for secret in ("51234", "1980", "Zephyr", "Union"))
    async with connect(CONFIG, agent="hr") as client:
        assert (await call(client, "get_employee", id="1")).items() >= SENSITIVE.items()


async def test_any_id_can_be_asked_for(connect, run_import):
    run_import(STAFF)
    async with connect(CONFIG, agent="bot") as client:
        assert (await call(client, "get_employee", id=3))["status"] == "inactive"
        assert (await read(client, "A%2F5%20%C3%A9"))["name"] == "田中太郎"


async def test_mistakes_get_a_message_to_correct_them_by(connect):
    async with connect(CONFIG, agent="bot") as client:
        for tool, arguments, message in [
            ("get_employee", {"id": "99"}, "No employee has the id '99'"),
            ("search_employees", {"cursor": "2"}, "is not a cursor"),
            ("search_employees", {"limit": 201}, "200"),
            ("search_employees", {"status": "gone"}, "'inactive'"),
        ]:
            result = await client.call_tool(f"personnel_{tool}", arguments)
            assert result.is_error
            assert message in result.content[0].text
        with pytest.raises(MCPError, match="No employee has the id '99'"):
            await read(client, "99")


LIST_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def loaded(done, package):
    """Whether a process run with `LIST_IMPORTS` imported the package, which must exist."""
    assert find_spec(package)
    return any(f"{line.split()[-1]}.".startswith(f"{package}.") for line in done.stderr.splitlines() if line)


async def test_the_command_fills_one_mount_of_a_running_gateway(connect, regleta, tmp_path):
    (tmp_path / "staff.csv").write_text(STAFF, encoding="utf-8")
    config = 'plugins = ["personnel"]\n[mounts.other]\nplugin = "personnel"'
    async with connect(config) as client:
        assert "note" in await call(client, "get_employee", id="1")
        done = regleta("personnel", "import", "staff.csv", "--mount", "personnel", env=LIST_IMPORTS)
        assert "5 added" in done.stdout, done.stderr
        assert loaded(done, "regleta_personnel.application.importing")
        assert not loaded(done, "regleta_personnel.server")
        assert (await call(client, "get_employee", id="1"))["name"] == "Łukasz Sørensen"
        other = await client.call_tool("other_get_employee", {"id": "1"})
        assert "--mount other" in other.structured_content["note"]


def test_the_sample_loads_no_store_and_no_importer(regleta):
    done = regleta("call", "personnel_search_employees", env=LIST_IMPORTS)
    assert "fictional sample" in done.stdout
    assert loaded(done, "regleta_personnel.server")
    for package in "adapters.store", "adapters.rest", "application.importing":
        assert not loaded(done, f"regleta_personnel.{package}")
