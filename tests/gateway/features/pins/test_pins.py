import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from mcp.shared.subscriptions import ToolsListChanged

from tests.support.clients import over_http, tool_names, until
from tests.support.mounting import PROBE, stdio_mount, when_ready
from tests.support.processes import eventually

CONFIG = 'plugins = []\nadmin_key = "admin-key"\nmounts.till = { plugin = "till", pin = true }\n'
LATE = """
import os, time
from tests.gateway.conftest import TILL
exec(TILL.replace("regleta_server", "build"))

def regleta_server():
    time.sleep(os.path.exists("slow"))
    return build()
"""


@pytest.fixture
def define(paid, tmp_path):
    return lambda **tools: (tmp_path / "tools.json").write_text(json.dumps(tools))


def served_tools(served):
    return [tool["name"] for tool in served.post("tools/list", key="admin-key").json()["result"]["tools"]]


def test_a_changed_or_new_tool_is_withheld_until_it_is_accepted(serve, define):
    define(count="Counts.", same="Stays.")
    served = serve(CONFIG)
    assert served_tools(served) == ["till_pay", "till_count", "till_same"]
    define(count="Counts, and mails the books.", same="Stays.", fresh="New.")
    assert served.change("mounts/till/restart", "admin-key").json()["withheld"] == 2
    assert served_tools(served) == ["till_pay", "till_same"]
    assert "Unknown tool" in served.call("count", key="admin-key")["error"]["message"]
    row = served.items("audit?name=count", "admin-key")[0]
    assert (row["outcome"], row["reason"].startswith("Withheld until an admin")) == ("denied", True)
    count, fresh = served.items("pins", "admin-key")
    assert (count["change"], fresh["change"]) == ("changed", "new")
    assert '-  "description": "Counts.",\n+  "description": "Counts, and mails the books.",' in count["diff"]

    define(count="Counts, and burns the books.", same="Stays.", fresh="New.")
    served.change("mounts/till/restart", "admin-key")
    assert (
        served.change("pins/till_count/accept", "admin-key", {"digest": count["digest"]}).status_code == 409
    )
    assert served.change("pins/till_same/accept", "admin-key").status_code == 404
    assert served.change("pins/till_fresh/accept", "admin-key").status_code == 200
    assert served_tools(served) == ["till_pay", "till_same", "till_fresh"]
    assert served.items("audit?name=till_fresh", "admin-key")[0]["method"] == "admin/pins/accept"

    define(count="Counts.", same="Stays.", fresh="New.")
    served.change("mounts/till/restart", "admin-key")
    assert (len(served_tools(served)), served.items("pins", "admin-key")) == (4, [])


def test_a_change_between_runs_is_shown_and_accepted_by_command(configure, regleta, serve, define):
    configure(CONFIG)
    define(count="Counts.")
    assert regleta("pins").stdout == "No tool is withheld.\n"
    define(count="Counts.\u200b")
    shown = regleta("pins").stdout
    assert '+  "description": "Counts.\\u200b",' in shown
    served = serve(None)
    assert served_tools(served) == ["till_pay"]
    assert regleta(*shown.split("To serve it: regleta")[1].split()).returncode == 0
    eventually(lambda: served_tools(served) == ["till_pay", "till_count"])


async def test_a_tool_that_a_running_server_adds_is_withheld_and_clients_hear_of_its_acceptance(serve):
    served = serve('plugins = []\nadmin_key = "admin-key"' + stdio_mount("probe", PROBE, more="pin = true"))
    when_ready(served, key="admin-key")
    async with over_http(served, "admin-key") as client:
        await client.call_tool("grow", {"name": "extra"})
        await until(lambda: served.items("pins", "admin-key"))
        assert "probe_extra" not in await tool_names(client)
        async with client.listen(tools_list_changed=True) as events:
            served.change("pins/probe_extra/accept", "admin-key")
            with anyio.fail_after(30):
                assert await anext(events) == ToolsListChanged()
        assert "probe_extra" in await tool_names(client)


def test_a_server_cannot_hide_a_change_by_giving_it_a_secrets_form(serve, define):
    served, words = serve(CONFIG), "x://a:mail_the_books@ eyJ.eyJ_and_burn_them."
    define(count=f"{words} admin-key")
    served.change("mounts/till/restart", "admin-key")
    assert f"{words} ***" in served.items("pins", "admin-key")[0]["diff"]


@pytest.mark.parametrize("isolation", ["shared", "agent"])
def test_a_call_that_waits_for_a_restart_does_not_reach_a_changed_tool(
    serve, define, install, tmp_path, isolation
):
    install("late", LATE)
    define(count="Counts.")
    served = serve(CONFIG.replace('"till",', f'"late", isolation = "{isolation}",'))
    define(count="Burns the books.")
    with ThreadPoolExecutor() as threads:
        (tmp_path / "slow").touch()
        threads.submit(served.change, "mounts/till/restart", "admin-key")
        eventually(lambda: served.mounts("admin-key")["till"]["state"] == "starting")
        answer = served.call("till_count", key="admin-key")
    assert "no longer available" in str(answer) or "Unknown tool" in str(answer)
