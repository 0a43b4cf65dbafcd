"""The `/openai` routes of a running gateway."""

import json

import httpx2
import pytest

from tests.support import probe
from tests.support.processes import eventually
from tests.support.strict_rules import problems

KEYS = {name: f"{name}-key-0123456789" for name in ("admin", "analyst", "slow", "seeker")}
CONFIG = """
plugins = ["probe"]
admin_key = "{admin}"
approval_wait = 0
[agents]
analyst = {{ key = "{analyst}", allow = ["probe"], deny = ["probe_links"], approve = ["probe_numbers"] }}
slow = {{ key = "{slow}", allow = ["probe_whoami"], rate = "1/hour" }}
seeker = {{ key = "{seeker}", allow = ["probe_echo"], discovery = "search" }}
""".format(**KEYS)


def post(served, agent, **request):
    headers = {"Authorization": f"Bearer {KEYS[agent]}", "Content-Type": "application/json"}
    return served.http.post(f"{served.base}/openai/call", headers=headers, **request)


def output(served, agent, tool, timeout=60, /, **arguments):
    item = {"type": "function_call", "call_id": "c", "name": tool, "arguments": json.dumps(arguments)}
    return post(served, agent, json=item, timeout=timeout).json()["output"]


def names(served, agent):
    return [tool["name"] for tool in served.get("/openai/tools", KEYS[agent]).json()["tools"]]


def test_the_routes_act_as_the_calling_agent(install, serve):
    install("probe", probe.PLUGIN)
    served = serve(CONFIG)
    for check in (check_lists, check_calls, check_search, check_bad_requests, check_hanging_up):
        check(served)


def check_lists(served):
    assert served.get("/openai/tools").status_code == 401
    assert served.get("/openai/tools?api=other", KEYS["analyst"]).status_code == 422
    listed = served.get("/openai/tools?api=chat", KEYS["analyst"]).json()
    assert listed["not_strict"] == {}
    assert all(tool["function"]["strict"] and not problems(tool) for tool in listed["tools"])
    assert {"probe_echo", "probe_links", "regleta_read_resource"} - {*names(served, "analyst")} == {
        "probe_links"
    }
    assert names(served, "slow") == ["probe_whoami"]


def check_calls(served):
    for name in ("probe_echo", "echo"):
        echoed = output(served, "analyst", name, value=f"[{probe.BIG}, null]")
        assert json.loads(echoed) == {"value": [probe.BIG, None]}
    assert "nest deeper than 100" in output(served, "analyst", "echo", value="[" * 150 + "]" * 150)
    assert output(served, "analyst", "probe_links").startswith("Error: Unknown tool")
    assert "approval" in output(served, "analyst", "probe_numbers")
    uri = json.loads(output(served, "analyst", "regleta_list_resources"))["resources"][-1]["uri"]
    read = served.post("resources/read", {"uri": uri}, KEYS["admin"]).json()["result"]
    assert output(served, "analyst", "regleta_read_resource", uri=uri) == read["contents"][0]["text"]
    rows = served.items("audit?agent=analyst", KEYS["admin"])
    assert [row["outcome"] for row in rows] == ["ok", "pending", "denied", "ok", "ok"]
    assert json.loads(output(served, "slow", "probe_whoami"))["name"] == "slow"
    assert "Rate limit reached" in output(served, "slow", "probe_whoami")
    assert output(served, "slow", "regleta_read_resource", uri=uri).startswith("Error")


def check_search(served):
    search, call = sorted(names(served, "seeker"), reverse=True)
    assert "probe_echo" in output(served, "seeker", search, query="echo", limit=None)
    echoed = output(served, "seeker", call, name="probe_echo", arguments='{"value": 1}')
    assert json.loads(echoed) == {"value": 1}


def check_bad_requests(served):
    deep = '{"a":' * 150 + "1" + "}" * 150
    statuses = [
        post(served, "analyst", content=body).status_code for body in ("{", deep, "[]", '{"name": 1}')
    ]
    assert statuses == [400, 400, 422, 422]


def check_hanging_up(served):
    with pytest.raises(httpx2.ReadTimeout):
        output(served, "analyst", "probe_wait", 0.5, seconds=25, marker=None)
    eventually(lambda: served.items("audit?agent=analyst", KEYS["admin"])[0]["outcome"] == "cancelled", 20)
