import json
import re
from pathlib import Path

from regleta import __version__
from tests.support.mounting import stdio_mount
from tests.support.processes import eventually

KEY = "admin-key-0123456789"
FLAKY = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

def regleta_server():
    if not Path("mended").exists():
        raise RuntimeError("The fuse has blown.")
    return MCPServer("flaky", log_level=None)
"""
# Every secret has HIDDEN in it. The command and the plugin do not exist, and the URL is the test's own.
WITH_SECRETS = """
plugins = []

[mounts.plugin]
plugin = "absent"
timeout = 5
[mounts.plugin.settings]
url = "postgresql://reader:HIDDEN1@db/shop?sslpassword=HIDDEN2"
odbc = "Server=db;Uid=reader;Pwd=HIDDEN3;"
max_rows = 10
password = 4455667788
tokens = ["HIDDEN4"]
accounts = [{ user = "ana", passphrase = "HIDDEN5" }]
greeting = "hello ${SHOP_TOKEN}"

[mounts.local]
command = "no-such-program"
args = [
    "--verbose", "--token", "HIDDEN6", "--api-key=HIDDEN7", "--pass", "HIDDEN8 HIDDEN9", "--port", "80",
    "--header", "X-Tenant: HIDDENa", "-e", "X=HIDDENb", "redis://:HIDDENc@cache", "ghp_HIDDENd0123456789abc",
    "--header=X-Tenant: HIDDENn", "--env=X=HIDDENo", "http://ADDRESS/HIDDENp/mcp?code=HIDDENq",
]
env = { ANY = "HIDDENe" }

[mounts.remote]
url = "http://ana:HIDDENf@ADDRESS/s/HIDDENg0123456789abcdef/mcp?code=HIDDENh&HIDDENi"
headers = { X-Anything = "HIDDENj" }

[mounts.oauth]
url = "http://ADDRESS/absent"
oauth = { issuer = "http://ADDRESS", client_id = "regleta", client_secret = "HIDDENk" }

[mounts.off]
enabled = false
url = "${UNSET}"
headers = { X-Anything = "HIDDENl" }
"""


def test_the_session_says_who_asks(serve):
    session = {"agent": "anonymous", "admin": False, "open": True, "version": __version__, "audit": True}
    session |= {"approves": [], "credential": "none"}
    assert serve("plugins = []").get("/admin/api/session").json() == session
    closed = serve(f'plugins = []\nadmin_key = "{KEY}"')
    assert closed.get("/admin/api/session").status_code == 401
    assert closed.get("/admin/api/session", KEY).json() == session | {
        "credential": "config",
        "agent": "admin",
        "admin": True,
        "open": False,
    }


def test_the_catalogue_is_searched_paged_and_seen_as_an_agent(serve):
    served = serve(
        'plugins = ["template"]\n[mounts.twin]\nplugin = "template"\n'
        '[agents.analyst]\nallow = ["twin"]\ndeny = ["*_greet"]'
    )

    def names(query):
        return [item["name"] for item in served.items(query)]

    listed = served.post("tools/list").json()["result"]["tools"]
    assert served.items("tools") == [tool | {"mount": tool["name"].split("_")[0]} for tool in listed]
    assert names("tools?search=GREET") == ["template_greet", "twin_greet"]
    assert names("tools?search=greet+twin") == names("tools?search=greet&mount=twin") == ["twin_greet"]
    assert "twin_calculate" in names(
        f"tools?search={served.items('tools?search=calculate')[0]['description']}"
    )
    assert [item["uri"] for item in served.items("resources?search=info://twin/app")] == ["info://twin/app"]
    assert names("prompts?agent=analyst") == ["twin_explicar-concepto"]
    assert served.get("/admin/api/tools?agent=nobody").status_code == 404

    first = served.get("/admin/api/tools?agent=analyst&limit=2").json()
    rest = served.get(f"/admin/api/tools?agent=analyst&limit=2&cursor={first['next']}").json()
    assert (first["total"], rest["total"], rest["next"]) == (3, 3, None)
    seen = sorted(item["name"] for item in first["items"] + rest["items"])
    assert seen == ["twin_calculate", "twin_health_check", "twin_sumar"]


def test_a_mounts_last_error_outlasts_its_recovery(serve, install):
    install("flaky", FLAKY)
    served = serve(f'plugins = ["flaky", "template"]\nadmin_key = "{KEY}"')
    before = served.mounts(KEY)
    assert before["template"]["last_error"] is None
    assert "The fuse has blown." in before["flaky"]["last_error"]["message"]
    Path("mended").touch()
    after = served.change("mounts/flaky/restart", KEY).json()
    assert (after["state"], after["error"]) == ("ready", None)
    assert after["last_error"] == before["flaky"]["last_error"]


def test_a_server_that_repeats_its_command_line_shows_no_secret(serve):
    secrets = [
        *(
            "--header",
            "Authorization: Bearer HIDDEN-one",
            "--header=X-Tenant: HIDDEN-two",
            "-e",
            "X=HIDDEN-three",
        ),
        *("--pat", "HIDDEN-four", "ghp_HIDDEN0123456789abc", "https://example.com/s/HIDDEN0123456789abc/mcp"),
    ]
    served = serve(
        "plugins = []" + stdio_mount("loud", "-c", "import sys; sys.exit(str(sys.argv))", *secrets)
    )
    assert "'--pat', '***'" in eventually(lambda: served.mounts()["loud"]["error"])
    assert "HIDDEN" not in json.dumps(served.mounts()) + served.get("/ready").text + served.output


def test_no_secret_is_in_a_mounts_config(serve):
    address = serve("plugins = []").base.removeprefix("http://")
    served = serve(WITH_SECRETS.replace("ADDRESS", address), env={"SHOP_TOKEN": "HIDDENm"})
    mounts = served.mounts()
    assert re.findall(r"HIDDEN\w|4455667788", json.dumps(mounts)) == []
    assert mounts["plugin"]["config"] == {
        "plugin": "absent",
        "timeout": 5,
        "settings": {
            "url": "postgresql://reader:***@db/shop?sslpassword=***",
            "odbc": "Server=db;Uid=reader;Pwd=***;",
            "max_rows": 10,
            "password": "***",
            "tokens": "***",
            "accounts": [{"user": "ana", "passphrase": "***"}],
            "greeting": "hello ***",
        },
    }
    assert " ".join(mounts["local"]["config"]["args"]).startswith(
        "--verbose --token *** --api-key=*** --pass *** --port 80 --header X-Tenant: *** -e X=***"
    )
    assert mounts["remote"]["config"]["url"] == f"http://ana:***@{address}/***/***/mcp?code=***&***"
    assert mounts["off"]["config"] == {"enabled": False, "headers": {"X-Anything": "***"}}
