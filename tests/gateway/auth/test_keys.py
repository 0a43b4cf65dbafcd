import asyncio
import json
import re
import socket

import anyio
import httpx2
import pytest

from tests.support.clients import until
from tests.support.processes import eventually

CONFIG = """
plugins = ["probe"]
legacy_sessions = true
admin_key = "admin-key"
agents.bot.allow = ["probe"]
"""
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def issue(served, agent="bot", **more):
    answer = served.change("keys", "admin-key", {"agent": agent, **more})
    assert answer.status_code == 201, answer.text
    return answer.json()


def status(served, key):
    return served.post("tools/list", key=key).status_code


def test_a_keys_life_in_the_api(serve, probe, store_file):
    served = serve(CONFIG)
    first, second = issue(served, label="laptop"), issue(served, expires="30d")
    assert first["key"] != second["key"]
    assert served.call("whoami", key=first["key"])["result"]["structuredContent"]["name"] == "bot"
    listed = served.items("keys", "admin-key")
    assert [
        (key["name"], key["state"], bool(key["expires_at"]), bool(key["last_used_at"])) for key in listed
    ] == [
        ("bot", "active", True, False),
        ("laptop", "active", False, True),
    ]
    assert served.change(f"keys/{first['id']}", "admin-key", method="DELETE").json()["state"] == "revoked"
    assert (status(served, first["key"]), status(served, second["key"])) == (401, 200)
    rows = served.items("audit?agent=admin", "admin-key")
    assert [(row["method"], row["name"]) for row in rows] == [
        ("admin/keys/revoke", first["id"]),
        ("admin/keys/create", second["id"]),
        ("admin/keys/create", first["id"]),
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"agent": "bto"}, "Did you mean 'bot'"),
        ({"agent": "anonymous"}, "no agent 'anonymous' that can have a key"),
        ({"agent": "bot", "expires": "2001-01-01"}, "expired already"),
        ({"agent": "bot", "expires": "soon"}, "'soon' is not a time"),
    ],
)
def test_a_wrong_key_request_names_its_cause(configure, regleta, probe, body, cause):
    configure(CONFIG)
    done = regleta(
        "keys", "create", body["agent"], *(["--expires", body["expires"]] if "expires" in body else [])
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_the_command_closes_an_open_gateway_that_is_running_for_good(serve, regleta, probe):
    served = serve('plugins = ["probe"]')
    assert status(served, None) == 200
    created = regleta("keys", "create", "admin")
    key = created.stdout.strip()
    assert "no longer open" in created.stderr
    assert (status(served, key), status(served, None)) == (200, 401)
    (listed,) = json.loads(regleta("keys", "--json").stdout)
    assert regleta("keys", "revoke", listed["id"]).returncode == 0
    eventually(lambda: status(served, key) == 401)
    assert status(served, None) == 401
    assert "Nobody could use this gateway" in regleta("serve", "--port", "0").stderr


def test_a_key_ends_with_its_time_or_its_agent(serve, configure, probe):
    served = serve(CONFIG)
    brief, lasting = issue(served, expires="1s"), issue(served)
    eventually(lambda: status(served, brief["key"]) == 401)
    assert status(served, lasting["key"]) == 200
    configure(CONFIG.replace("agents.bot", "agents.other"))
    assert served.change("reload", "admin-key").status_code == 200
    assert status(served, lasting["key"]) == 401


async def test_revocation_by_command_ends_calls_and_streams(serve, regleta, probe, tmp_path):
    served, marker = serve(CONFIG), tmp_path / "marker"
    key, kept = issue(served), issue(served)

    def request(method, params, key, name=None):
        headers = {
            "Authorization": f"Bearer {key}",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": method,
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": MODERN}}
        return http.build_request(
            "POST", served.url, json=message, headers=headers | ({"Mcp-Name": name} if name else {})
        )

    async with httpx2.AsyncClient(timeout=60, trust_env=False) as http:
        listen = {"notifications": {"toolsListChanged": True}}
        streams = [
            await http.send(request("subscriptions/listen", listen, k["key"]), stream=True)
            for k in (key, kept)
        ]
        bearer = {"Authorization": f"Bearer {key['key']}"}
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        session = served.post("initialize", hello, key["key"]).headers["mcp-session-id"]
        of_session = await http.send(
            http.build_request("GET", served.url, headers=bearer | {"mcp-session-id": session}), stream=True
        )
        assert [each.status_code for each in (*streams, of_session)] == [200, 200, 200]
        waiting = {"name": "probe_wait", "arguments": {"seconds": 60, "marker": str(marker)}}
        call = asyncio.create_task(http.send(request("tools/call", waiting, key["key"], "probe_wait")))
        await until(marker.exists)
        await asyncio.to_thread(regleta, "keys", "revoke", key["id"])
        with anyio.fail_after(10):
            await streams[0].aread()
            await of_session.aread()
            await call
            await until(lambda: marker.read_text() == "cancelled")
            served.call("grow", {"name": "extra"}, kept["key"])
            async for line in streams[1].aiter_lines():
                if "tools/list_changed" in line:
                    break
            else:
                pytest.fail("The other key's stream has ended too.")
        await streams[1].aclose()
    assert "Traceback" not in served.output


def test_no_key_or_secret_is_in_the_log_the_store_or_a_listing(serve, regleta, paid, tmp_path):
    config = """
    plugins = []
    admin_key = "admin-key"
    log_level = "debug"
    approval_wait = 0
    audit_arguments = ["*"]
    mounts.till = { plugin = "till", pin = true }
    mounts.shop = { plugin = "sql", settings = { url = "postgresql://me:db-s3cret@127.0.0.1:PORT/shop" } }
    agents.bot = { key = "bot-config-key", allow = ["*"], approve = ["till://*"] }
    agents.held = { key = "held-key", allow = ["*"], approve = ["till"] }
    """
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        served = serve(config.replace("PORT", str(unused.getsockname()[1])))
        issued = issue(served)["key"]
        secrets = [issued, "admin-key", "bot-config-key", "db-s3cret"]
        for secret in secrets:
            issue(served, label=secret)
            served.call(secret, key=issued)
            served.call("pay", {"amount": 1, "note": f"a {secret} b", "password": "typed-s3cret"}, issued)
            served.call("pay", {"amount": 1, "note": secret}, "held-key")
            served.post("resources/read", {"uri": f"till://till/vault/{secret}"}, issued)
            served.change(f"keys/{secret}", "admin-key", method="DELETE")
            served.change(f"keys/{secret}", issued, method="DELETE")
            served.post("tools/list", key=secret + "x")
        assert len(paid()) == len(secrets)
        paths = re.findall(
            r'"/admin/api/([\w/]+)":\{"get"', served.get("/admin/api/openapi.json", "admin-key").text
        )
        assert {"keys", "agents", "audit", "audit/export", "approvals", "mounts"} <= set(paths)
        shown = [served.get(f"/admin/api/{path}", "admin-key").text for path in paths]
        shown += [served.get("/ready", "admin-key").text, served.output]
    shown += [regleta(command, "--json").stdout for command in ("keys", "audit", "approvals")]
    shown += [
        file.read_bytes().decode("latin-1") for file in (tmp_path / ".regleta").rglob("*") if file.is_file()
    ]
    assert any("a *** b" in text for text in shown)
    assert [secret for secret in (*secrets, "typed-s3cret") if any(secret in text for text in shown)] == []
