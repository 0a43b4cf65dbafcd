"""What a key has begun ends with it."""

import asyncio
import socket

import httpx2
import pytest

from tests.support.clients import ERAS, over_http, until
from tests.support.processes import eventually

CONFIG = 'plugins = ["probe"]\nadmin_key = "admin-key"\n'


@pytest.mark.parametrize("era", ERAS)
async def test_a_call_ends_with_its_key_also_in_a_session(serve, probe, tmp_path, era):
    served, marker = serve(CONFIG + "legacy_sessions = true"), tmp_path / "marker"
    issued = served.change("keys", "admin-key", {"agent": "admin"}).json()
    async with over_http(served, issued["key"], mode="auto" if era != "legacy" else era) as client:
        call = asyncio.create_task(client.call_tool("wait", {"seconds": 50, "marker": str(marker)}))
        await until(marker.exists)
        served.change(f"keys/{issued['id']}", "admin-key", method="DELETE")
        rows = await until(lambda: served.items("audit?name=probe_wait", "admin-key"))
        await asyncio.gather(call, return_exceptions=True)
    assert ([row["outcome"] for row in rows], marker.read_text()) == (["cancelled"], "cancelled")


def begin_change(served, key, length):
    connection = socket.create_connection(("127.0.0.1", int(served.base.rpartition(":")[2])), timeout=30)
    head = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
    connection.sendall(f"POST /admin/api/keys HTTP/1.1\r\n{head}\r\n\r\n".encode())
    return connection


def test_an_admin_change_cannot_be_held_open_past_its_key_or_be_of_any_size(serve, probe):
    served = serve(CONFIG)
    issued = served.change("keys", "admin-key", {"agent": "admin"}).json()
    with begin_change(served, issued["key"], 20) as unfinished:
        eventually(lambda: served.items("keys", "admin-key")[0]["last_used_at"])
        served.change(f"keys/{issued['id']}", "admin-key", method="DELETE")
        assert unfinished.recv(12) == b"HTTP/1.1 401"
    with begin_change(served, "admin-key", 2**30) as huge:
        assert huge.recv(12) == b"HTTP/1.1 413"


def test_a_revoked_key_stops_at_once_on_a_connection_that_it_has_used(serve, probe):
    served = serve(CONFIG)
    issued = served.change("keys", "admin-key", {"agent": "admin"}).json()
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with httpx2.Client(headers={"Authorization": f"Bearer {issued['key']}"}, trust_env=False) as http:
        assert [http.post(served.url, json=ping).status_code for _ in range(2)] == [200, 200]
        served.change(f"keys/{issued['id']}", "admin-key", method="DELETE")
        assert http.post(served.url, json=ping).status_code == 401
