"""What a company's own server learns of its callers, checked as it would check: against the published key."""

import asyncio
import hashlib
import json
import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import jwt
import pytest
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import RedirectResponse, Response

from regleta.app.gateway import Gateway
from regleta.calls import Agent, Caller, Person
from regleta.features import forward_identity
from regleta.masking import Secrets
from regleta.settings import load_settings
from regleta.upstream.transport import Refused
from tests.support.clients import choose_green, over_http, text_of, until
from tests.support.mounting import free_port, http_mount, when_ready
from tests.support.probe import build_server
from tests.support.processes import eventually, serving

pytestmark = pytest.mark.anyio

JWKS = "/.well-known/jwks.json"
ADMIN = "an-admin-key"
GATEWAY = "regleta:gateway"
WAYS = {
    "modern": ("/mcp", ""),
    "legacy": ("/mcp", 'protocol = "legacy"'),
    "sse": ("/sse", 'transport = "sse"'),
    "httpx": ("/mcp", 'headers = { Accept-Encoding = "gzip", X-Regleta-Identity = "configured" }'),
    "moved": ("/moved", 'protocol = "legacy"'),
}


class OwnServer:
    """Refuses every request without a valid identity, and notes the claims of the others."""

    def __init__(self, base, jwks_url):
        self.base, self.keys = base, jwt.PyJWKClient(jwks_url)
        self.seen, self.refused = [], []
        self.streamable, self.sse = build_server().streamable_http_app(), build_server().sse_app()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.streamable(scope, receive, send)
        token = Headers(scope=scope).get("x-regleta-identity", "")
        try:
            key = await asyncio.to_thread(self.keys.get_signing_key_from_jwt, token)
            audiences = [self.base + path for path, _ in WAYS.values()]
            claims = jwt.decode(token, key, ["ES256"], audience=audiences, issuer="regleta")
        except jwt.PyJWTError as error:
            self.refused.append(error)
            return await Response(status_code=401)(scope, receive, send)
        if scope["path"] == "/moved":
            return await RedirectResponse("/mcp")(scope, receive, send)

        async def noting():
            event = await receive()
            if event.get("body"):
                self.seen.append((json.loads(event["body"]), claims, token))
            return event

        return await (self.streamable if scope["path"] == "/mcp" else self.sse)(scope, noting, send)

    def senders(self, method):
        return [claims["sub"] for message, claims, _ in self.seen if message.get("method") == method]


@contextmanager
def running(app, listener):
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("company"), free_port()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        own = OwnServer(f"http://127.0.0.1:{listener.getsockname()[1]}", f"http://127.0.0.1:{port}{JWKS}")
        config = f'plugins = []\nadmin_key = "{ADMIN}"\n'
        for name in ("ana", "bo", GATEWAY):
            config += f'agents."{name}" = {{ key = "key-of-{name}", allow = ["*"] }}\n'
        for name, (path, more) in WAYS.items():
            config += http_mount(name, own.base + path, f"forward_identity = true\n{more}")
        (folder / "regleta.toml").write_text(config + http_mount("off", f"{own.base}/mcp"), encoding="utf-8")
        home = {"XDG_DATA_HOME": str(folder)}
        with running(own, listener), serving(folder, "--port", str(port), env=home) as served:
            yield SimpleNamespace(
                own=own, data=folder / ".regleta", gateway=when_ready(served, *WAYS, key=ADMIN)
            )


@pytest.mark.parametrize("way", WAYS)
async def test_each_call_on_a_shared_connection_names_its_own_caller(company, way):
    def call(name):
        params = {"name": f"{way}_echo", "arguments": {"value": [way, name]}}
        answer = company.gateway.post("tools/call", params, f"key-of-{name}", {"X-Regleta-Identity": "mine"})
        assert answer.json()["result"]["structuredContent"] == {"value": [way, name]}

    await asyncio.gather(*(asyncio.to_thread(call, name) for name in ["ana", "bo"] * 4))
    calls = [it for it in company.own.seen if f"['{way}', " in str(it[0].get("params"))]
    assert len(calls) == 8
    for message, claims, _ in calls:
        name = message["params"]["arguments"]["value"][1]
        assert (claims["sub"], claims["identity"]) == (name, f"agent:{name}")
        assert claims["aud"] == company.own.base + WAYS[way][0]
        assert claims["exp"] - claims["iat"] == 300
    assert len({token for *_, token in calls}) == 2


async def test_an_answer_and_a_cancellation_are_the_callers_too(company, tmp_path):
    marker = tmp_path / "marker"
    async with over_http(company.gateway, "key-of-bo", elicitation_callback=choose_green) as client:
        assert text_of(await client.call_tool("legacy_paint")) == "painted green"
        call = asyncio.create_task(client.call_tool("legacy_wait", {"seconds": 30, "marker": str(marker)}))
        await until(marker.exists)
        call.cancel()
        assert await until(lambda: company.own.senders("notifications/cancelled")) == ["bo"]
    answers = [claims["sub"] for message, claims, _ in company.own.seen if "green" in str(message)]
    assert answers == ["bo"]


def test_the_gateway_lists_in_a_name_that_no_caller_can_have(company):
    for method in ("initialize", "server/discover", "tools/list"):
        assert set(company.own.senders(method)) == {GATEWAY}
    answer = company.gateway.call("modern_echo", key=f"key-of-{GATEWAY}")["result"]
    assert "the gateway's own name" in answer["content"][0]["text"]
    assert GATEWAY not in company.own.senders("tools/call")


def test_it_is_off_by_default_and_only_the_public_key_is_published(company):
    eventually(lambda: "401" in (company.gateway.mounts(ADMIN)["off"]["error"] or ""))
    [key] = company.gateway.get(JWKS).json()["keys"]
    assert key.keys() == {"kty", "crv", "x", "y", "kid", "alg", "use"}


@pytest.fixture
def signer(configure):
    """`await signer(config, *callers)` gives their tokens, from a gateway that has just opened the store."""

    async def tokens(config, *callers):
        configure(f"plugins = []\n{config}")
        gateway = Gateway(load_settings(), Secrets())
        try:
            return [await gateway.features.forward_identity.token(it, "https://crm.test") for it in callers]
        finally:
            gateway.store.close()

    return tokens


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


async def test_the_key_outlives_a_restart_and_a_wrong_secret_key_destroys_nothing(signer, caplog, tmp_path):
    async def key_id(secret=None):
        [token] = await signer(f'secret_key = "{TOKEN}{secret}"' if secret else "", Caller(Agent("ana")))
        return jwt.get_unverified_header(token)["kid"]

    first = await key_id()
    assert await key_id("a") == first
    Gateway(load_settings(), Secrets()).data_folder.key_file.unlink()
    assert "new key" not in caplog.text
    assert await key_id("b") != first
    assert "signed with a new key" in caplog.text
    assert await key_id("a") == first


async def test_a_name_with_another_owner_or_other_groups_gets_another_token(signer):
    agent, moved = Agent("ana", groups=frozenset({"eng", "all"})), Agent("ana", groups=frozenset({"all"}))
    person = Person("https://id.test", "u1", "ana")
    callers = Caller(agent), Caller(agent, person=person), Caller(moved, person=person)
    assert [(it["identity"], it["groups"]) for it in map(claims_of, await signer("", *callers))] == [
        ("agent:ana", ["all", "eng"]),
        ("person:https://id.test#u1", ["all", "eng"]),
        ("person:https://id.test#u1", ["all"]),
    ]


@pytest.mark.parametrize(("later", "tokens"), [(170, 1), (190, 2), (-60, 2)])
async def test_a_token_is_signed_anew_long_before_it_expires(signer, monkeypatch, later, tokens):
    now = time.time()
    clock = iter([now, now, now + later, now + later])
    monkeypatch.setattr(forward_identity, "time", SimpleNamespace(time=lambda: next(clock)))
    given = await signer("", *[Caller(Agent("ana"))] * 2)
    assert len(set(given)) == tokens
    assert claims_of(given[1])["iat"] < now + later < claims_of(given[1])["exp"] - 60


async def test_a_damaged_key_refuses_the_request(signer, in_store):
    await signer("", Caller(Agent("ana")))
    [[stored]] = in_store("SELECT value FROM regleta_facts WHERE name = 'identity-signing-keys'")
    in_store("UPDATE regleta_facts SET value = ? WHERE value = ?", stored[:-2] + '00"]', stored)
    with pytest.raises(Refused, match="damaged"):
        await signer("", Caller(Agent("ana")))


TOKEN = "Zq8vN2xLk4Tw9RbY7mHc3JdF6sPa1GeU"


@pytest.mark.parametrize(
    ("url", "audience"),
    [
        ("https://crm.test/mcp/", "https://crm.test/mcp/"),
        ("https://crm.test", "https://crm.test"),
        ("https://me:pw@crm.test:8443/mcp?key=abc#part", "https://crm.test:8443/mcp"),
        (
            f"https://crm.test/{TOKEN}/mcp",
            f"https://crm.test/{hashlib.sha256(TOKEN.encode()).hexdigest()}/mcp",
        ),
    ],
)
def test_the_audience_holds_no_secret(configure, url, audience):
    configure(http_mount("crm", url))
    secrets = Secrets()
    secrets.add(load_settings().secrets())
    assert forward_identity.audience_of(httpx2.URL(url), secrets) == audience


QUEUE = """
import asyncio, contextvars
from mcp.server import MCPServer

def regleta_server():
    return MCPServer("queue", log_level=None)

def regleta_middleware():
    async def in_a_task_of_its_own(call, next):
        return await asyncio.create_task(next(call), context=contextvars.Context())
    return in_a_task_of_its_own
"""


async def test_a_call_stays_its_callers_through_a_middlewares_own_task(connect, install, company):
    install("queueing", QUEUE)
    mount = http_mount("crm", f"{company.own.base}/mcp", "forward_identity = true")
    store = f"data_dir = {json.dumps(str(company.data))}"  # As a second worker, with the same key.
    async with connect(
        f'{store}\nplugins = ["queueing"]\nagents.cy.allow = ["*"]\n{mount}', agent="cy"
    ) as client:
        assert not (await client.call_tool("crm_echo")).is_error
    assert company.own.senders("tools/call")[-1] == "cy"


@pytest.mark.parametrize("more", ["", 'headers.Accept-Encoding = "gzip"'])
async def test_a_redirect_takes_no_identity_to_another_origin(connect, more):
    arrived = []

    async def redirecting(scope, receive, send):
        if scope["type"] == "http":
            arrived.append((Headers(scope=scope)["host"], "x-regleta-identity" in Headers(scope=scope)))
            await RedirectResponse(f"http://localhost:{port}/mcp")(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener, running(redirecting, listener):
        port = listener.getsockname()[1]
        mount = http_mount("crm", f"http://127.0.0.1:{port}/mcp", f"forward_identity = true\n{more}")
        async with connect(f"plugins = []\n{mount}") as client:
            assert not (await client.list_tools()).tools
    assert set(arrived) == {(f"127.0.0.1:{port}", True)}
