import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import probe
from tests.support.processes import eventually

ADMIN, ANALYST, JUNIOR = "admin-key-0123456789", "analyst-key-0123456789", "junior-key-0123456789"
CONFIG = f"""
plugins = ["probe"]
admin_key = "{ADMIN}"
approval_wait = 0

[agents.analyst]
key = "{ANALYST}"
allow = ["probe"]
deny = ["probe_echo"]
approve = ["probe_numbers"]
scopes = ["payroll"]

[agents.junior]
key = "{JUNIOR}"
admin = true
allow = ["probe"]
approve = ["probe_echo"]
"""


@pytest.fixture(autouse=True)
def probe_plugin(install):
    install("probe", probe.PLUGIN)


def attempt(served, name, key=ADMIN, method="tools/call", **more):
    return served.change("trials", key, {"method": method, "name": name, **more})


def test_a_trial_is_the_agents_own_call(serve):
    served = serve(CONFIG)
    as_analyst = attempt(served, "whoami", agent="analyst").json()
    assert as_analyst["result"]["structuredContent"] == {
        "name": "analyst",
        "scopes": ["payroll"],
        "payroll": True,
    }
    assert attempt(served, "whoami", JUNIOR).json()["result"]["structuredContent"]["scopes"] == []
    hidden = attempt(served, "probe_echo", agent="analyst").json()
    assert (hidden["result"], hidden["error"]["code"]) == (None, -32602)
    held = attempt(served, "numbers", agent="analyst").json()
    assert held["result"]["isError"]
    assert [it["outcome"] for it in (as_analyst, hidden, held)] == ["ok", "denied", "pending"]
    (request,) = served.items("approvals", ADMIN)
    rows = served.items("audit?agent=analyst", ADMIN)
    assert [(row["name"], row["outcome"], row["detail"]) for row in rows] == [
        ("probe_numbers", "pending", f"A trial by admin. Approval {request['id']}."),
        ("probe_echo", "denied", "A trial by admin."),
        ("probe_whoami", "ok", "A trial by admin."),
    ]


@pytest.mark.parametrize("protocol", [None, "auto", "legacy"], ids=["plugin", "modern", "legacy"])
def test_tools_resources_and_prompts_of_any_mount_are_tried(serve, protocol):
    server = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(probe.__file__)}]\n"
    mount = f"{server}protocol = '{protocol}'" if protocol else "plugin = 'probe'"
    served = serve(f"plugins = []\nadmin_key = '{ADMIN}'\n[mounts.probe]\n{mount}")
    eventually(lambda: served.mounts(ADMIN)["probe"]["state"] == "ready")
    echoed = attempt(served, "echo", arguments={"value": [probe.BIG, None]}).json()
    assert (echoed["result"]["structuredContent"], echoed["error"]) == ({"value": [probe.BIG, None]}, None)
    read = attempt(served, "note://probe/by-name/x", method="resources/read").json()
    assert read["result"]["contents"][0]["text"] == "a note on x"
    prompt = attempt(served, "review", method="prompts/get", arguments={"topic": "tea"}).json()
    assert prompt["result"]["messages"][0]["content"]["text"] == "Review tea."
    assert attempt(served, "refuse").json()["error"] == {"code": 4242, "message": "Refused on purpose."}
    assert attempt(served, "count").json()["result"]["content"][0]["text"] == "counted"
    asking = attempt(served, "paint").json()
    assert "elicit" in json.dumps(asking["error"] or asking["result"]["content"]).lower()


def test_who_may_try_as_whom(serve):
    served = serve("audit = false" + CONFIG)
    assert attempt(served, "whoami", None).status_code == 401
    assert attempt(served, "whoami", ANALYST).status_code == 403
    assert attempt(served, "echo", JUNIOR, agent="admin").status_code == 403
    assert attempt(served, "echo", JUNIOR, agent="junior").json()["result"]["isError"]
    assert "Did you mean 'analyst'?" in attempt(served, "whoami", agent="analist").text
    assert attempt(served, "whoami", agent="anonymous").status_code == 404
    assert attempt(served, "review", method="prompts/get", arguments={"topic": 1}).status_code == 422
    rows = served.items("audit?agent=junior", ADMIN)
    assert [(row["method"], row["outcome"]) for row in rows] == [
        ("admin/trials", "ok"),
        ("admin/trials", "denied"),
    ]


def test_a_hang_up_or_a_revocation_cancels_the_call(serve):
    served, marker = serve(CONFIG), Path("marker").absolute()
    trial = {"method": "tools/call", "name": "wait", "arguments": {"seconds": 50, "marker": str(marker)}}
    body, address = json.dumps(trial), urlsplit(served.base)
    marker.touch()
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(
            f"POST /admin/api/trials HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {ADMIN}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        eventually(lambda: marker.read_text() == "started")
    eventually(lambda: marker.read_text() == "cancelled")

    issued = served.change("keys", ADMIN, {"agent": "admin"}).json()
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(served.change, "trials", issued["key"], trial)
        eventually(lambda: marker.read_text() == "started")
        served.change(f"keys/{issued['id']}", ADMIN, method="DELETE")
        assert answer.result().status_code == 403
    assert [row["outcome"] for row in served.items("audit?name=probe_wait", ADMIN)] == ["cancelled"] * 2
    assert "Traceback" not in served.output
