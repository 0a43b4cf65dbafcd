"""Each person reaches a mount with `account` as themselves, and is listed what it lists them."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.shared.subscriptions import ResourceUpdated, ToolsListChanged

from regleta import encryption
from regleta.app.gateway import Gateway, in_memory_server
from regleta.calls import Person
from regleta.features.openai_routes.functions import Functions
from regleta.masking import Secrets
from regleta.mounts import instances
from regleta.mounts.listing import Kind
from regleta.settings import load_settings
from tests.support.clients import error_of, over_http, text_of, tool_names, until
from tests.support.mounting import alive, http_mount, stdio_mount
from tests.support.oauth_upstream import oauth_upstream
from tests.support.processes import PROJECT

pytestmark = pytest.mark.anyio

LINK = "https://mcp.example.com/account/connect/crm"
KEYED = 'dee.key = "a-key-of-dees-that-is-long-enough-for-anyone"\ndee.allow = ["crm"]\n'
AGENTS = """
public_url = "https://mcp.example.com"
secret_key = "a key that is long enough to be taken"
plugins = ["template"]
[agents]
ann.allow = ["*"]
bob.allow = ["*"]
cat.allow = ["*"]
narrow.allow = ["crm_whoami"]
reader = { allow = ["crm"], read_only = true }
other.allow = ["template"]
denied = { allow = ["*"], deny = ["crm_*"] }
slip = { allow = ["crm"], deny = ["crm_pruge"] }
finder = { allow = ["*"], discovery = "search" }
seeker = { allow = ["*"], discovery = "search" }
"""


def personal(more=""):
    table = f'account = "token"\nprotocol = "legacy"\nenv.TOKEN = "{{token}}"\n{more}'
    return stdio_mount("crm", "-S", PROJECT / "tests/support/personal.py", more=table)


class Company:
    def __init__(self, gateway):
        self.gateway, self.credentials, self.caller = (
            gateway,
            gateway.features.credentials,
            gateway.agents.named,
        )

    async def connect(self, name, role="staff", token=None):
        await self.credentials.store_token(
            self.caller(name), "crm", token or f"{role}-{name}-0123456789abcdef"
        )

    def client(self, name):
        return Client(in_memory_server(self.gateway, name), cache=None)

    async def tools(self, name):
        async with self.client(name) as client:
            return [it for it in await tool_names(client) if it.startswith("crm_")]

    async def call(self, name, tool, /, **arguments):
        async with self.client(name) as client:
            return await client.call_tool(tool, arguments)

    async def whoami(self, name):
        return json.loads(text_of(await self.call(name, "crm_whoami")))


@pytest.fixture
def company(configure):
    @asynccontextmanager
    async def started(mount, agents=AGENTS):
        configure(agents + mount)
        settings = load_settings()
        async with Gateway(settings, Secrets(settings.secrets()), serving=True) as gateway:
            await gateway.start()
            yield Company(gateway)

    return started


async def test_until_they_connect_those_who_may_use_the_mount_get_the_link(company):
    async with company(personal()) as it:
        assert it.gateway.mounts["crm"].state == "ready"
        for name in ("ann", "narrow", "reader"):
            assert await it.tools(name) == ["crm_connect"]
            assert LINK in text_of(await it.call(name, "crm_connect"))
        stale = await it.call("ann", "crm_whoami")
        assert stale.is_error
        assert LINK in text_of(stale)
        async with it.client("ann") as client:
            assert LINK in (await error_of(client.read_resource("deals://crm/7"))).message
        for name in ("other", "denied"):
            assert await it.tools(name) == []
            async with it.client(name) as client:
                assert LINK not in (await error_of(client.call_tool("crm_whoami"))).message


async def test_each_has_their_own_process_and_listing_under_their_policy(company):
    async with company(personal()) as it:
        for name in ("ann", "narrow", "reader", "slip"):
            await it.connect(name, "boss")
        await it.connect("bob")
        assert await it.tools("ann") == ["crm_whoami", "crm_purge"]
        for name in ("bob", "narrow", "reader", "slip"):
            assert await it.tools(name) == ["crm_whoami"]
        assert await it.tools("cat") == ["crm_connect"]
        ann, bob = await it.whoami("ann"), await it.whoami("bob")
        assert (ann["name"], bob["name"]) == ("ann", "bob")
        assert ann["pid"] != bob["pid"]
        assert "0123456789" not in ann["token"] + str(it.gateway.mounts["crm"].stderr())
        async with it.client("bob") as client:
            assert "Unknown tool" in (await error_of(client.call_tool("crm_purge"))).message


async def test_equal_listings_share_a_view_that_does_not_copy_the_catalogue(company):
    async with company(personal()) as it:
        for name in ("ann", "bob"):
            await it.connect(name)
            await it.tools(name)
        view = it.gateway.registry.view(it.caller("ann"))
        assert view is it.gateway.registry.view(it.caller("bob"))
        assert list(view.catalogue.entries[Kind.TOOL].maps[0]) == ["crm_whoami"]


async def test_disconnecting_ends_the_process_and_tells_only_that_person(company):
    async with company(personal()) as it:
        await it.connect("ann")
        pid, told = (await it.whoami("ann"))["pid"], {"ann": [], "bob": []}
        for name, events in told.items():
            it.gateway.notifications.subscribe(it.caller(name), events.append)
        await it.credentials.disconnect(it.caller("ann"), "crm")
        assert ToolsListChanged() in told["ann"]
        assert told["bob"] == []
        await until(lambda: not alive(pid))
        assert await it.tools("ann") == ["crm_connect"]


async def test_another_process_serves_the_first_request_and_follows_a_disconnection(company):
    async with company(personal()) as first, company(personal()) as second:
        for name in ("ann", "bob"):
            await first.connect(name)
        functions, bob = Functions(second.gateway.pipeline), second.caller("bob")
        call = {"type": "function_call", "call_id": "1", "name": "crm_whoami", "arguments": "{}"}
        assert "bob" in (await functions.answer(bob, functions.request(call)))["output"]
        pid = (await second.whoami("ann"))["pid"]
        await first.credentials.disconnect(first.caller("ann"), "crm")
        await until(lambda: not alive(pid))


async def test_a_full_table_evicts_the_longest_idle_and_keeps_its_listing(company, monkeypatch):
    monkeypatch.setattr(instances, "MAX_LOCAL", 2)
    async with company(personal()) as it:
        pids = {}
        for name in ("ann", "bob", "cat"):
            await it.connect(name)
            pids[name] = (await it.whoami(name))["pid"]
        await until(lambda: not alive(pids["ann"]))
        assert await it.tools("ann") == ["crm_whoami"]
        assert alive(pids["bob"])
        assert (await it.whoami("ann"))["name"] == "ann"


async def test_more_people_than_the_table_holds_are_all_listed_their_tools(company, monkeypatch):
    monkeypatch.setattr(instances, "MAX_LOCAL", 1)
    async with company(personal()) as it:
        for name in (names := ("ann", "bob", "cat")):
            await it.connect(name)
        await asyncio.gather(*(it.gateway.registry.prepare(it.caller(name)) for name in names))
        for name in names:
            assert it.gateway.registry.view(it.caller(name)).find(Kind.TOOL, "crm_whoami")


async def test_an_idle_process_ends(company):
    async with company(personal("idle_timeout = 0.1")) as it:
        await it.connect("ann")
        pid = (await it.whoami("ann"))["pid"]
        await until(lambda: not alive(pid))


async def test_a_server_that_fails_for_one_person_is_explained_without_their_token(company, caplog):
    async with company(personal()) as it:
        await it.connect("ann", "wrong")
        assert "has not listed its tools" in text_of(await it.call("ann", "crm_connect"))
        assert it.gateway.mounts["crm"].state == "ready"
        assert "Starting with" in caplog.text
        assert "0123456789" not in caplog.text


async def test_overrides_and_pins_hold_over_everyones_listings(company, caplog):
    async with company(personal('pin = true\ntools.whoami.name = "me"\ntools.nothing.hidden = true')) as it:
        await it.connect("ann")
        await it.connect("bob", "boss")
        assert await it.tools("ann") == ["crm_me"]
        assert await it.tools("bob") == ["crm_me"]
        assert await it.tools("cat") == ["crm_connect"]
        assert not (await it.call("bob", "crm_me")).is_error
        assert caplog.text.count("'nothing' matches no tool") == 1


async def test_search_finds_only_the_callers_own_tools(company):
    async with company(personal()) as it:

        async def found(name):
            answer = await it.call(name, "regleta_search_tools", query="crm erase deal account")
            return {tool["name"] for tool in answer.structured_content["tools"] if "crm_" in tool["name"]}

        await it.connect("finder", "boss")
        assert await found("finder") == {"crm_whoami", "crm_purge"}
        assert await found("seeker") == {"crm_connect"}
        await it.connect("seeker")
        assert await found("seeker") == {"crm_whoami"}
        assert "seeker" in text_of(await it.call("seeker", "regleta_call_tool", name="crm_whoami"))


async def test_an_admins_test_call_does_not_borrow_an_account(company):
    async with company(personal()) as it:
        await it.connect("ann")
        await it.tools("ann")
        gateway = it.gateway
        trial = await gateway.operations.try_as(
            gateway.administration(), it.caller("ann"), "tools/call", "crm_whoami", {}
        )
        assert "try it as yourself" in str(trial)


@pytest.mark.parametrize("transport", ["mcp", "sse"])
async def test_over_http_each_sends_their_token_until_it_is_refused(company, monkeypatch, transport):
    if transport == "sse":
        monkeypatch.setattr(MCPServer, "streamable_http_app", MCPServer.sse_app)
    with oauth_upstream() as upstream:
        async with company(http_mount("crm", f"{upstream.base}/{transport}", 'account = "token"')) as it:
            tokens = {name: upstream.issue(name) for name in ("ann", "bob")}
            for name, token in tokens.items():
                await it.connect(name, token=token)
            answers = await asyncio.gather(*(it.call(name, "crm_whoami") for name in [*tokens] * 2))
            assert list(map(text_of, answers)) == [*tokens] * 2
            for fail in (False, True):
                said = text_of(await it.call("ann", "crm_leak", fail=fail))
                assert "Your token is" in said
                assert tokens["ann"] not in said

            del upstream.access_tokens[tokens["ann"]]
            assert LINK in text_of(await it.call("ann", "crm_whoami"))
            assert await it.tools("ann") == ["crm_connect"]
            assert text_of(await it.call("bob", "crm_whoami")) == "bob"


async def test_a_refused_oauth_token_is_refreshed_once_and_a_refused_refresh_gives_the_link(company):
    with oauth_upstream() as upstream:
        async with company(http_mount("crm", upstream.url, 'account = "oauth"')) as it:
            ann = it.caller("ann")
            url = await it.credentials.begin(ann, "crm", session="s" * 32, base_url="https://mcp.example.com")
            await it.credentials.finish(ann, upstream.approve(url, "ann"), session="s" * 32)
            assert await it.tools("ann") == ["crm_whoami", "crm_leak"]

            upstream.access_tokens.clear()
            answers = await asyncio.gather(*(it.call("ann", "crm_whoami") for _ in range(5)))
            assert (set(map(text_of, answers)), upstream.refreshes) == ({"ann"}, 1)

            upstream.access_tokens.clear()
            upstream.refresh_tokens.clear()
            assert LINK in text_of(await it.call("ann", "crm_whoami"))
            assert await it.tools("ann") == ["crm_connect"]


async def test_a_served_gateway_and_the_commands_follow_what_another_process_stores(company, serve, regleta):
    key = "a-key-of-dees-that-is-long-enough-for-anyone"
    async with company(f'dee = {{ allow = ["crm"], key = "{key}" }}\n{personal()}') as it:
        served = await asyncio.to_thread(serve, None)
        async with over_http(served, key) as client, client.listen(tools_list_changed=True) as changes:
            assert await tool_names(client) == ["crm_connect"]
            await it.connect("dee")
            assert await asyncio.wait_for(anext(aiter(changes)), 30) == ToolsListChanged()
            assert await tool_names(client) == ["crm_whoami"]
            assert "dee" in text_of(await client.call_tool("crm_whoami"))
        assert "crm_whoami" in served.get("/openai/tools", key).text
        assert '"dee"' in (await asyncio.to_thread(regleta, "call", "crm_whoami", "--agent", "dee")).stdout


async def test_progress_holds_neither_the_persons_token_nor_the_configs_secrets(company):
    async with company(personal('env.API_SECRET = "shared-Zq3v8Kp1Lw9xT5bN"')) as it:
        await it.connect("ann")
        told = []

        async def note(progress, total, message):
            told.append(message)

        async with it.client("ann") as client:
            await client.call_tool("crm_whoami", progress_callback=note)
        assert await until(lambda: told) == ["*** ***"]


async def test_a_subscription_is_its_owners_and_outlasts_a_new_token_and_a_reload(company, configure):
    async with company(personal()) as it:
        told, gateway = {"ann": [], "bob": []}, it.gateway
        for name, events in told.items():
            await it.connect(name)
            await it.tools(name)
            gateway.notifications.subscribe(it.caller(name), events.append)
        uri = "deals://mine"  # Bare, so that only the listing tells its mount.
        await gateway.subscriptions.hold(object(), it.caller("ann"), [uri])
        await until(lambda: told["ann"].count(ResourceUpdated(uri)) == 1)
        await it.connect("ann", "boss")
        await until(lambda: told["ann"].count(ResourceUpdated(uri)) == 2)
        configure(AGENTS + KEYED + personal('timeout = 77\nredact = ["secrets"]'))
        assert (await gateway.reloader.reload()).replaced == ["crm"]
        await until(lambda: told["ann"].count(ResourceUpdated(uri)) == 3)
        assert ResourceUpdated(uri) not in told["bob"]
        assert (await it.whoami("bob"))["name"] == "bob"


async def test_a_missing_scope_tells_the_person_what_to_do(company):
    with oauth_upstream() as upstream:
        async with company(http_mount("crm", upstream.url, 'account = "token"')) as it:
            for name in ("ann", "bob"):
                await it.connect(name, token=upstream.issue(name))
            await it.tools("ann")
            upstream.missing_scope = "deals:write"
            for name in ("ann", "bob"):  # In a call, and before the server has listed.
                assert "it needs deals:write). Make a token" in text_of(await it.call(name, "crm_whoami"))


async def test_people_never_cross_while_others_are_refreshed_and_disconnect(company, monkeypatch):
    monkeypatch.setattr(instances, "MAX_REMOTE", 2)
    with oauth_upstream() as upstream:
        # This header takes the mount through httpx2, which has a TLS context even for http.
        table = 'account = "oauth"\nforward_identity = true\nheaders.Accept-Encoding = "gzip"'
        async with company(http_mount("crm", upstream.url, table)) as it:
            for name in (names := ["ann", "bob", "cat"]):
                caller = it.caller(name)
                url = await it.credentials.begin(
                    caller, "crm", session="s" * 32, base_url="https://mcp.example.com"
                )
                await it.credentials.finish(caller, upstream.approve(url, name), session="s" * 32)
            made, make = [], httpx2.create_ssl_context
            monkeypatch.setattr(httpx2, "create_ssl_context", lambda **how: made.append(how) or make(**how))
            for name in names:
                await it.tools(name)
            upstream.access_tokens.clear()
            calls = asyncio.gather(*(it.call(name, "crm_whoami") for name in names * 3))
            await it.credentials.disconnect(it.caller("cat"), "crm")
            for name, said in zip(names * 3, map(text_of, await calls), strict=True):
                assert said == name or (name == "cat" and LINK in said)
            assert len(made) == 1


async def test_two_people_of_one_name_have_their_own_accounts(company):
    provider = (
        '[oidc]\nissuer = "https://id.example.com"\naudience = "regleta"\n[groups.sales]\nallow = ["crm"]\n'
    )
    async with company(provider + personal()) as it:
        first, second = (
            it.gateway.agents.vouched_for(
                Person("https://id.example.com", subject, "sam", frozenset({"sales"}))
            )
            for subject in "12"
        )
        await it.credentials.store_token(first, "crm", "staff-first-0123456789abcdef")
        functions = Functions(it.gateway.pipeline)
        call = {"type": "function_call", "call_id": "1", "name": "crm_whoami", "arguments": "{}"}
        assert "first" in (await functions.answer(first, functions.request(call)))["output"]
        assert LINK in (await functions.answer(second, functions.request(call)))["output"]


async def test_a_key_that_another_process_made_is_derived_off_the_event_loop(company, monkeypatch):
    threads, derive = [], encryption._derive
    monkeypatch.setattr(
        encryption, "_derive", lambda key: threads.append(threading.current_thread()) or derive(key)
    )
    with_key_file = AGENTS.replace("secret_key", "# secret_key")
    async with company(personal(), with_key_file) as first, company(personal(), with_key_file) as second:
        await first.connect("ann")
        assert (await second.whoami("ann"))["name"] == "ann"
    assert len(threads) >= 2
    assert threading.current_thread() not in threads


async def test_a_misspelt_deny_of_a_shared_tool_holds_for_someone_with_their_own_listing(company):
    async with company('typist = { allow = ["*"], deny = ["temlpate_*"] }\n' + personal()) as it:
        await it.connect("typist")
        async with it.client("typist") as client:
            assert await tool_names(client) == ["crm_whoami"]
