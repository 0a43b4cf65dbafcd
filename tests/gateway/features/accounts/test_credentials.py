"""Each `Credentials` here is in a gateway of its own, and two on one store stand for two workers."""

import asyncio
import shutil
from contextlib import AsyncExitStack

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import issuer_hash
from mcp.shared.auth import OAuthClientInformationFull

from regleta.app.gateway import Gateway, in_memory_server
from regleta.encryption import WrongKey
from regleta.errors import CallFailed, Forbidden, NotFound
from regleta.features.accounts import credentials as module
from regleta.features.accounts.credentials import BadCredential
from regleta.masking import Secrets
from regleta.settings import load_settings
from tests.conformance.node import MODULES, node_script
from tests.support.mounting import free_port
from tests.support.oauth_upstream import oauth_upstream
from tests.support.requirements import program

pytestmark = pytest.mark.anyio

BASE = "http://127.0.0.1:8000"
TOKEN = "pasted-token-of-ann"
KEY, OTHER_KEY = 'secret_key = "Zq3v8Kp1Lw9xT5bN7mYc2Rd6"\n', 'secret_key = "Hs4j0Ue8Gf2aV6oQ1iXn5Wt9"\n'


def config(url="http://127.0.0.1:9/mcp", account="token", more="", agents=("ann", "bob")):
    tables = "".join(f'[agents.{it}]\nkey = "{it}-key-0123456789abcdef"\nallow = ["crm"]\n' for it in agents)
    return f'plugins = []\n{tables}[mounts.crm]\nurl = "{url}"\naccount = "{account}"\n{more}\n'


class Process:
    def __init__(self, gateway):
        self.gateway, self.credentials, self.changes = gateway, gateway.features.credentials, []
        self.credentials.on_change(lambda *slot: self.changes.append(slot))
        self.caller = gateway.agents.named

    async def token(self, name="ann", **options):
        mount = self.gateway.settings.mounts["crm"]
        return await self.credentials.token(self.caller(name).identity, "crm", mount, **options)

    async def paste(self, token=TOKEN, name="ann"):
        await self.credentials.store_token(self.caller(name), "crm", token)

    async def begin(self, name="ann"):
        return await self.credentials.begin(self.caller(name), "crm", session="browser", base_url=BASE)

    async def finish(self, callback, name="ann", session="browser"):
        return await self.credentials.finish(self.caller(name), callback, session=session)

    async def connect(self, upstream, name="ann"):
        await self.finish(upstream.approve(await self.begin(name), name), name)

    def account(self, name="ann"):
        (account,) = self.credentials.accounts(self.caller(name))
        return account


@pytest.fixture
async def start(configure):
    async with AsyncExitStack() as running:

        async def started(text):
            configure(text)
            return Process(await running.enter_async_context(Gateway(load_settings(), Secrets())))

        yield started


@pytest.fixture(scope="module")
def shared_upstream():
    with oauth_upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(shared_upstream):
    shared_upstream.__init__(shared_upstream.base)
    return shared_upstream


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


async def test_a_pasted_token_is_its_owners_alone_in_every_process(start, tmp_path, in_store):
    one, other = await start(config()), await start(config())
    assert await other.token() is None
    assert not (tmp_path / ".regleta/secret.key").exists()

    await one.paste(f"  Bearer {TOKEN}\r\n")
    assert (await other.token(), await other.token("bob")) == (TOKEN, None)
    assert TOKEN.encode() not in on_disk(tmp_path)
    await one.paste("another-token")
    await other.gateway.sync.catch_up()
    assert await other.token() == "another-token"

    await one.credentials.disconnect(one.caller("ann"), "crm")
    await other.gateway.sync.catch_up()
    assert await other.token() is None
    assert one.changes == other.changes == [("agent:ann", "crm")] * 3
    assert in_store("select sealed from regleta_credentials") == [(None,)]
    assert in_store("select agent, method, mount from regleta_audit order by id") == [
        ("ann", f"account/{change}", "crm") for change in ("connect", "connect", "disconnect")
    ]


async def test_what_cannot_be_connected_is_refused_and_changes_nothing(start):
    one = await start(config() + '[agents.eve]\nallow = ["git"]\n[agents.anonymous]\nallow = ["crm"]')
    await one.paste()
    for bad in ("", " \n", "s3cr3t two", "s3cr3t\r\nX-Admin: 1", "s3cr3t\0", "s3cr3té", "s3cr3t" * 2000):
        with pytest.raises(BadCredential) as refusal:
            await one.paste(bad)
        assert "s3cr3t" not in str(refusal.value)
    with pytest.raises(NotFound):
        await one.paste(name="eve")
    with pytest.raises(Forbidden):
        await one.paste(name="anonymous")
    with pytest.raises(BadCredential, match="with a token"):
        await one.begin()
    assert one.credentials.accounts(one.caller("eve")) == []
    assert await one.token() == TOKEN


async def test_a_warm_token_needs_no_store_and_the_cache_is_bounded(start, monkeypatch):
    monkeypatch.setattr(module, "MOST_CACHED", 1)
    one = await start(config())
    for name in ("ann", "bob"):
        await one.paste(f"token-of-{name}", name)
        await one.token(name)
    with monkeypatch.context() as patch:
        patch.setattr(one.gateway.store, "read", None)
        assert await one.token("bob") == "token-of-bob"
        with pytest.raises(TypeError):
            await one.token("ann")
    assert await one.token("ann") == "token-of-ann"


async def test_a_refused_pasted_token_is_not_sent_again(start):
    one = await start(config())
    await one.paste()
    assert await one.token(refused="an-earlier-token") == TOKEN
    assert await one.token(refused=TOKEN) is None
    assert "no longer accepts" in one.account().problem
    await one.paste("a-new-token")
    assert await one.token() == "a-new-token"


async def test_a_mount_that_leads_elsewhere_gets_no_old_token(start):
    await (await start(config())).paste()
    moved = await start(config("http://127.0.0.1:9/other"))
    assert await moved.token() is None
    assert "another server" in moved.account().problem
    assert await (await start(config(more="timeout = 5"))).token() == TOKEN


async def test_an_agent_removed_between_two_starts_leaves_nothing_to_a_namesake(start):
    async def serve(text):
        process = await start(text)
        await process.gateway.join_the_others()
        await process.gateway.sync.save_soon()
        return process

    first = await serve(config())
    await first.paste()
    await first.paste("token-of-bob", "bob")
    await serve(config(agents=["bob"]))
    later = await serve(config())
    assert (await later.token(), await later.token("bob")) == (None, "token-of-bob")


async def test_a_changed_key_is_explained_and_destroys_nothing(start, caplog, regleta):
    await (await start(KEY + config())).paste()
    changed = await start(OTHER_KEY + config())
    with pytest.raises(WrongKey, match="secret_key"):
        await changed.token()
    assert "Nothing is lost" in changed.account().problem
    assert "1 of the connected accounts" in caplog.text
    checked = regleta("check")
    assert "1 of the connected accounts" in checked.stdout + checked.stderr

    await changed.paste("under-the-other-key")
    assert await changed.token() == "under-the-other-key"
    assert await (await start(KEY + config())).token() == TOKEN


async def test_a_key_file_that_is_put_back_works_without_a_restart(start, tmp_path):
    await (await start(config())).paste()
    (file := tmp_path / ".regleta/secret.key").rename(tmp_path / "backup")
    lost = await start(config())
    assert not lost.account().connected
    assert not file.exists()
    shutil.copy(tmp_path / "backup", file)
    assert await lost.token() == TOKEN


async def test_accounts_move_from_the_key_file_to_a_secret_key(start, tmp_path):
    await (await start(config())).paste()
    moved = await start(KEY + config())
    await moved.gateway.sync.save_soon()
    assert await (await start(config())).token() == await moved.token() == TOKEN
    assert moved.changes == []
    (tmp_path / ".regleta/secret.key").unlink()
    assert await (await start(KEY + config())).token() == TOKEN


async def test_data_copy_brings_the_accounts_and_their_key(start, tmp_path, regleta, configure):
    configure(config())
    async with Gateway(load_settings(), Secrets()) as earlier:
        await Process(earlier).paste()
    elsewhere = await start('data_dir = "new"\n' + config())
    await elsewhere.paste("token-of-bob", "bob")
    done = regleta("data", "copy", "--from", ".regleta")
    assert "connected accounts" in done.stdout, done.stderr
    await elsewhere.gateway.sync.catch_up()
    assert (await elsewhere.token(), await elsewhere.token("bob")) == (TOKEN, "token-of-bob")
    assert (tmp_path / "new/secret.key").stat().st_mode & 0o777 == 0o600


async def test_oauth_is_finished_anywhere_by_whoever_began_and_revoked_at_the_end(start, upstream, tmp_path):
    one, other = [await start(config(upstream.url, "oauth")) for _ in range(2)]
    callback = upstream.approve(await one.begin(), "ann")
    for stranger in ({"name": "bob"}, {"session": "another browser"}):
        with pytest.raises(BadCredential, match="different"):
            await other.finish(callback, **stranger)
    assert not other.account().connected
    assert await other.finish(callback) == await other.finish(callback) == "crm"
    await one.connect(upstream, "bob")

    assert [upstream.holder(await one.token(name)) for name in ("ann", "bob")] == ["ann", "bob"]
    assert other.changes.count(("agent:ann", "crm")) == 1
    stored = on_disk(tmp_path)
    assert not any(it.encode() in stored for it in (*upstream.access_tokens, *upstream.refresh_tokens))
    await one.credentials.disconnect(one.caller("ann"), "crm")
    assert await one.token() is None
    assert [it.subject for it in upstream.refresh_tokens.values()] == ["bob"]


async def test_an_answer_from_another_issuer_connects_nothing(start, upstream):
    one = await start(config(upstream.url, "oauth"))
    callback = upstream.approve(await one.begin(), "ann")
    with pytest.raises(BadCredential):
        await one.finish(callback.replace("iss=http", "iss=https"))
    assert not one.account().connected
    assert not upstream.access_tokens


async def test_racing_calls_in_two_processes_refresh_once(start, upstream):
    both = [await start(config(upstream.url, "oauth")) for _ in range(2)]
    upstream.lifetime = 1
    await both[0].connect(upstream)
    upstream.lifetime = 3600
    await asyncio.sleep(1)
    (fresh,) = {*await asyncio.gather(*(it.token() for it in both * 20))}
    assert upstream.refreshes == 1
    (newer,) = {*await asyncio.gather(*(it.token(refused=fresh) for it in both * 20))}
    assert (upstream.refreshes, upstream.holder(newer)) == (2, "ann")
    assert [len(it.changes) for it in both] == [1, 1]


async def test_a_refused_refresh_ends_the_connection_and_an_outage_does_not(start, upstream):
    one, other = [await start(config(upstream.url, "oauth")) for _ in range(2)]
    for name in ("ann", "bob"):
        await one.connect(upstream, name)
    upstream.token_endpoint_is_down = True
    with pytest.raises(CallFailed, match=r"HTTP 503.*Try again"):
        await one.token("bob", refused=await one.token("bob"))
    assert one.account("bob").connected

    upstream.token_endpoint_is_down = False
    upstream.refresh_tokens.clear()
    assert await one.token(refused=await one.token()) is None
    await other.gateway.sync.catch_up()
    assert "no longer accepts" in other.account().problem
    await other.connect(upstream)
    assert upstream.holder(await one.token()) == "ann"


async def test_a_server_that_registers_no_clients_takes_the_one_in_the_config(start):
    with oauth_upstream(registers=False) as upstream:
        redirect = f"{BASE}/account/callback/{issuer_hash(upstream.base)}"
        with pytest.raises(CallFailed, match=f"redirect URI {redirect}"):
            await (await start(config(upstream.url, "oauth"))).begin()
        client = {"client_id": "gateway", "client_secret": "the-clients-secret"}
        upstream.clients["gateway"] = OAuthClientInformationFull(
            redirect_uris=[redirect], token_endpoint_auth_method="client_secret_post", **client
        )
        table = "".join(f'oauth.{key} = "{it}"\n' for key, it in (client | {"issuer": upstream.base}).items())
        one = await start(config(upstream.url, "oauth", table))
        await one.connect(upstream)
        assert upstream.holder(await one.token(refused=await one.token())) == "ann"


async def test_the_typescript_sdks_example_is_connected_and_called_until_it_refuses(start):
    node_script("@modelcontextprotocol/sdk", "node")
    example = MODULES / "@modelcontextprotocol/sdk/dist/esm/examples/server/simpleStreamableHttp.js"
    port, command = free_port(), [program("node"), example, "--oauth", "--oauth-strict"]
    ports = {"MCP_PORT": str(port), "MCP_AUTH_PORT": str(free_port())}
    server = await asyncio.create_subprocess_exec(*command, env=ports, stdout=asyncio.subprocess.PIPE)
    try:
        async with asyncio.timeout(60):
            await server.stdout.readuntil(b"HTTP Server listening")
        one = await start(config(f"http://localhost:{port}/mcp", "oauth"))
        await one.gateway.start()
        async with httpx2.AsyncClient(trust_env=False) as browser:
            await one.finish((await browser.get(await one.begin())).headers["location"])
        async with Client(in_memory_server(one.gateway, "ann")) as client:
            assert (await client.call_tool("crm_greet", {"name": "Ann"})).content[0].text == "Hello, Ann!"
        assert await one.token(refused=await one.token()) is None  # It gives no refresh token.
    finally:
        server.kill()
        await server.wait()
