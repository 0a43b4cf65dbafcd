"""The order in which requests are served, and what a connection remembers from one to the next.

Bytes are handed to real connections with no socket under them, so a test decides what one pass of the event
loop has read, and needs no clock.
"""

import asyncio
import json
import socket
from types import SimpleNamespace

import pytest
import uvicorn
from uvicorn.server import ServerState

from regleta.app import connections
from regleta.app.gateway import Gateway
from regleta.app.gc_tuning import Collector
from regleta.calls import current_caller, request_origin
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.transports import messages
from regleta.transports.http import AuthMiddleware, refusal

FLOOD = 256
CONFIG = """plugins = []
agents.loud = { key = "loud-key", allow = ["*"] }
agents.quiet = { key = "quiet-key", allow = ["*"] }
"""


class Client(asyncio.Transport):
    """The gateway's end of a connection, which keeps what is written to it."""

    def __init__(self, connection, descriptor):
        super().__init__({"socket": descriptor})
        self.connection, self.received, self.closed = connection, b"", False
        connection.connection_made(self)

    def post(self, agent, *, body=b"{}", **headers):
        headers = {"host": "localhost", "authorization": f"Bearer {agent}-key", "content-length": 2} | headers
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.received = b""
        self.connection.data_received(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body)
        return self

    async def answer(self):
        for _ in range(10 * FLOOD):
            if self.received.endswith(b"}"):
                break
            await asyncio.sleep(0)
        return json.loads(self.received.partition(b"\r\n\r\n")[2])["error"]

    async def status(self):
        return (await self.answer())["code"]

    def write(self, data):
        self.received += data

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed

    def get_write_buffer_size(self):
        return 0


@pytest.fixture
async def front(configure):
    configure(CONFIG)
    served, state, shared = [], ServerState(), connections.Connections(Collector())

    async def app(scope, receive, send):
        if (await receive())["type"] == "http.request":
            served.append(current_caller().agent.name)
            origin = request_origin.get()
            await refusal(200, f"{served[-1]} with {origin.client} at {origin.address}")(scope, receive, send)

    async with Gateway(load_settings(), Secrets()) as gateway:
        guarded = AuthMiddleware(app, app, gateway.registry, gateway.authenticator, gateway.extensions)
        config = uvicorn.Config(guarded, log_config=None, ws="none", timeout_keep_alive=75)

        def connect():
            return Client(
                connections.Connection(shared, config=config, server_state=state, app_state={}), unused
            )

        with socket.socket() as unused:
            yield SimpleNamespace(connect=connect, served=served, gateway=gateway, tasks=state.tasks)
            await asyncio.gather(*state.tasks)


def flood(front, **how):
    return [front.connect().post("loud", **how) for _ in range(FLOOD)]


async def passes(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def statuses(clients):
    return {await client.status() for client in clients}


async def test_a_request_behind_a_flood_is_served_near_its_start_and_the_flood_loses_nothing(front):
    clients = [*flood(front), front.connect().post("quiet")]
    assert await statuses(clients) == {200}
    assert front.served.index("quiet") < FLOOD / 8
    assert len(front.served) == FLOOD + 1


async def test_each_pass_of_the_loop_stays_short_during_a_flood(front):
    """A new connection and a call to a server take about a dozen passes."""
    flood(front)
    await passes(3)
    before = len(front.served)
    await passes(12)
    assert await front.connect().post("quiet").status() == 200
    assert before < front.served.index("quiet") < before + FLOOD / 3


async def test_a_flood_gains_nothing_by_sending_its_bodies_late(front):
    clients = flood(front, body=b"")
    await passes(FLOOD)
    for client in clients:
        client.connection.data_received(b"{}")
    assert await statuses([*clients, front.connect().post("quiet")]) == {200}
    assert front.served.index("quiet") < FLOOD / 8


async def test_a_few_requests_at_a_time_never_wait_even_after_a_flood(front):
    await statuses(flood(front))
    for count in (1, 3, 2, 16, 7, 16, 16, 5, 16):
        await passes(2)
        clients = [front.connect().post("loud") for _ in range(count)]
        await passes(1)
        assert all(client.received for client in clients)


async def test_a_request_whose_client_hangs_up_in_line_does_not_run(front):
    clients = flood(front)
    await passes(2)
    for client in clients[100:]:
        client.connection.connection_lost(None)
    await asyncio.gather(*front.tasks)
    assert len(front.served) == 100


@pytest.mark.parametrize("swept", [True, False])
async def test_a_request_whose_key_ends_in_line_does_not_run(front, monkeypatch, swept):
    clients = flood(front)
    await passes(4)
    before = len(front.served)
    monkeypatch.setattr(front.gateway.agents, "key_holder", lambda *_, **__: None)
    if swept:
        await front.gateway.authenticator.sweep()
    assert await statuses(clients[before:]) == {401}
    assert len(front.served) == before


async def test_a_stop_answers_all_that_wait_in_line(front):
    clients = flood(front)
    await passes(2)
    waiting = clients[len(front.served) :]
    for client in clients:
        client.connection.shutdown()
    assert await statuses(clients) == {200}
    assert all(client.closed for client in clients)
    assert {b"connection: close" in client.received for client in waiting} == {True}


async def test_a_full_line_refuses_its_own_caller_alone(front, monkeypatch):
    monkeypatch.setattr(messages, "MOST_IN_LINE", 50)
    clients, quiet = flood(front), front.connect().post("quiet")
    assert (await statuses(clients), await quiet.status()) == ({200, 429}, 200)
    assert 50 < len(front.served) < 100


async def test_nothing_of_one_request_lets_in_the_next_on_its_connection(front, configure):
    client = front.connect()
    for agent, headers, expected in [
        ("quiet", {}, "quiet with None"),
        ("wrong", {}, "not valid"),
        ("loud", {"host": "elsewhere.example"}, "The Host"),
        ("loud", {"origin": "https://elsewhere.example"}, "The Origin"),
        ("loud", {"user-agent": "an editor"}, "loud with an editor"),
        ("loud", {"mcp-session-id": "1.a%20chat"}, "loud with a chat"),
    ]:
        assert await client.post("loud").status() == 200
        assert expected in await answered(client, agent, headers)

    named = {"user-agent": "a fictional password"}
    assert "fictional password" in await answered(client, "loud", named)
    front.gateway.secrets.add(["fictional password"])
    assert "fictional password" not in await answered(client, "loud", named)

    configure(CONFIG.replace("loud-key", "new-key"))
    await front.gateway.reloader.reload()
    assert "not valid" in await answered(client, "loud", named)


async def test_each_request_on_a_proxys_connection_has_its_own_address(front, configure):
    configure(CONFIG + 'trusted_proxies = ["127.0.0.1"]')
    await front.gateway.reloader.reload()
    proxy = front.connect()
    proxy.connection.client = ("127.0.0.1", 1)
    for address in ("203.0.113.1", "203.0.113.1", "203.0.113.2"):
        assert (await answered(proxy, "loud", {"x-forwarded-for": address})).endswith(f"at {address}")


async def answered(client, agent, headers):
    client.post(agent, **headers)
    await asyncio.gather(*client.connection.tasks)
    return (await client.answer())["message"]


async def test_a_client_that_expects_100_continue_is_asked_for_its_body(front):
    client = front.connect().post("quiet", body=b"", Expect="100-Continue ")
    await passes(2)
    assert client.received == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.connection.data_received(b"{}")


async def test_an_idle_connection_is_closed_after_its_keep_alive_and_no_sooner(front):
    client = front.connect()
    checks = 75 / connections.STALL_TIMEOUT * connections._CHECKS_PER_TIMEOUT
    for _ in range(2):
        assert await client.post("quiet").status() == 200
        for _ in range(int(checks) + 1):
            client.connection.drop_if_stalled()
        assert not client.closed
    client.connection.drop_if_stalled()
    assert client.closed
