"""What an agent's policy keeps from it, by whichever way it asks. Everyone here is fictional."""

from functools import partial

import pytest
from mcp import MCPError

from regleta import MountContext
from tests.plugins.personnel.calling import call, found, refusal

OPEN = """id,name,department,manager_id,hired_on,left_on
1,Ana Roa,Board,,2016-01-01,
2,Bo Wren,Sales,X/é 7,2020-01-01,
3,Cy Lark,Sales,1,2020-01-01,
4,Di Gone,Sales,1,2019-01-01,2021-01-01
"""
KEPT = "X/é 7,Abel Zorrilla,Audit,1,2018-01-01,\nX8,Eva Zorrilla,Sales,1,2018-01-01,2019-01-01\n"
CALLS = [
    *(("get_employee", {"id": each}) for each in ("X/é 7", " X8 ", "2")),
    *(("search_employees", {"query": query, "limit": 1}) for query in ("", "zorrilla", "zorila", "eva")),
    ("search_employees", {"department": "Audit"}),
    ("search_employees", {"manager_id": "X8"}),
    ("list_departments", {}),
    *(("headcount", {"by": "department", "on": day}) for day in (None, "2018-06-01")),
    *(("org_chart", {"id": top, "include_inactive": True}) for top in (None, "1", "2", "X8")),
    ("update_employee", {"id": "X8", "title": "Clerk"}),
    ("update_employee", {"id": "3", "manager_id": "X/é 7"}),
    ("update_employee", {"id": "2", "manager_id": "X/é 7"}),
    ("create_employee", {"name": "Fe New", "manager_id": "X/é 7"}),
    ("deactivate_employee", {"id": "X/é 7"}),
]


@pytest.fixture
def agent(connect, run_import):
    """`agent(rules)` connects as one with that table, to the people of OPEN."""
    run_import(OPEN)

    def connected(rules="", allow="personnel"):
        return connect(f'plugins = ["personnel"]\n[agents.bot]\nallow = ["{allow}"]\n{rules}', "bot")

    return connected


async def briefing(client, employee_id):
    try:
        return (await client.get_prompt("onboarding", {"id": employee_id})).messages[0].content.text
    except MCPError as error:
        return error.message


async def answers(client):
    results = [(await client.call_tool(*each)).model_dump() for each in CALLS]
    return results + [await briefing(client, each) for each in ("2", "3", "X8")]


@pytest.mark.parametrize("rule", ['deny = ["employee://personnel/X*"]', 'approve = ["employee://X*"]'])
async def test_people_who_are_kept_from_an_agent_look_absent(agent, run_import, rule):
    async with agent() as client:
        absent = await answers(client)
    async with agent(rule) as client:
        assert await answers(client) == absent
        run_import(OPEN + KEPT)
        assert await answers(client) == absent
        taken, free = [await refusal(client, "create_employee", name="A", id=each) for each in ("X8", "X9")]
        assert taken.replace("X8", "X9") == free
    async with agent('deny = ["employee://X%2F%C3%A9%207"]') as client:
        assert await found(client, query="zorrilla", status="all") == ["X8"]


async def test_a_rule_on_a_tool_closes_the_other_ways_to_its_data(agent):
    for rule in "deny", "approve":
        async with agent(f'{rule} = ["personnel_get_employee"]') as client:
            with pytest.raises(MCPError, match="policy"):
                await client.read_resource("employee://3")
            assert "policy" in await briefing(client, "3")
    async with agent('deny = ["personnel_search_employees"]') as client:
        text = await briefing(client, "3")
        assert ("Cy Lark" in text, "teammates" in text) == (True, False)
    async with agent(allow="personnel_onboarding") as client:
        assert "teammates" in await briefing(client, "3")


async def test_a_rule_on_one_kind_of_change_holds_for_the_other_tool(agent):
    async with agent('approve = ["personnel_deactivate_employee"]') as client:
        for left_on in "2024-01-01", "2999-01-01":
            assert "policy" in await refusal(client, "update_employee", id="3", left_on=left_on)
        update = partial(call, client, "update_employee")
        assert (await update(id="3", hired_on="2020-02-02"))["status"] == "active"
        assert (await update(id="4", hired_on="2022-01-01"))["status"] == "active"
        assert "policy" in await refusal(client, "update_employee", id="4", clear=["hired_on"])
    async with agent('deny = ["personnel_update_employee"]') as client:
        assert (await call(client, "deactivate_employee", id="3"))["status"] == "inactive"
        assert "policy" in await refusal(client, "deactivate_employee", id="3", left_on="2999-01-01")


async def test_an_agent_with_no_rule_on_uris_has_everyone_unasked(agent, monkeypatch):
    monkeypatch.setattr(MountContext, "may_read", None)
    async with agent('deny = ["personnel_update_*"]', allow="personnel_*") as client:
        assert await found(client) == ["1", "2", "3"]


async def test_production_leaves_out_the_samples_but_not_imported_staff(connect, run_import):
    async def mounts():
        async with connect(f'env = "production"\nadmin_key = "{"k" * 32}"', "admin") as client:
            return {tool.name.partition("_")[0] for tool in (await client.list_tools()).tools}

    assert not await mounts() & {"docs", "personnel"}
    run_import(OPEN)
    assert await mounts() & {"docs", "personnel"} == {"personnel"}
