"""`/mcp/git,sql`: the endpoint, narrowed to some mounts."""

import json
import os

import anyio
import pytest
from mcp import types
from mcp.shared.subscriptions import ResourceUpdated

from regleta.cli.local import local_gateway
from regleta.runtime.registry import NARROWED_VIEWS
from regleta.transports.paths import LONGEST_MOUNTS, WELL_KNOWN
from tests.support import probe
from tests.support.clients import ERAS, error_of, over_http, text_of
from tests.support.installing import install_plugin
from tests.support.issuer import scripted_issuer
from tests.support.oauth_client import OAuthClient, sent_back
from tests.support.processes import PROJECT, Served, eventually, run_regleta, serving

URL = "http://127.0.0.1:8765"
GUARD = """
def regleta_middleware(context):
    async def step(call, next):
        if call.arguments.get("value") == "guard me":
            return {"content": [{"type": "text", "text": str(await context.call("docs_echo", {"value": 7}))}]}
        if call.arguments.get("value") == "after a reload":
            import anyio
            await anyio.Path("waiting").touch()
            while not await anyio.Path("reloaded").exists():
                await anyio.sleep(0.02)
        return await next(call)

    return step
"""
ROUTED = """
from fastapi import APIRouter

def regleta_routes():
    router = APIRouter()
    router.get("/hello")(lambda: "hello")
    return router
"""
CONFIG = f"""
plugins = ["guard"]
data_dir = "data"
legacy_sessions = true
public_url = "{URL}"
admin_key = "admin-key"
mounts.git.plugin = "probe"
mounts.sql.plugin = "probe"
mounts.docs.plugin = "probe"
mounts.hr.plugin = "probe"
agents.ana = {{ key = "ana-key", allow = ["git", "sql", "docs"], deny = ["git_block"] }}
agents.coder = {{ key = "coder-key", allow = ["git", "sql"], discovery = "code" }}
agents.slow = {{ key = "slow-key", allow = ["*"], rate = "2/day", approve = ["sql"], approval_wait = 0 }}
"""


class Narrowed(Served):
    mounts_in_url = ""

    @property
    def url(self):
        return f"{self.base}/mcp/{self.mounts_in_url}"


def at(served, mounts):
    narrowed = Narrowed(**vars(served))
    narrowed.mounts_in_url = mounts
    return narrowed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("narrowing")


@pytest.fixture(scope="module")
def served(folder):
    install_plugin(folder, "probe", probe.PLUGIN)
    install_plugin(folder, "guard", GUARD)
    (folder / "regleta.toml").write_text(CONFIG)
    with serving(folder, env={"PYTHONPATH": os.pathsep.join([str(folder), str(PROJECT)])}) as running:
        yield running


def mounts_listed(served, key):
    tools = served.post("tools/list", key=key).json()["result"]["tools"]
    return {tool["name"].partition("_")[0] for tool in tools}


def test_a_path_only_takes_away(served):
    for mounts, of_ana, of_admin in (
        ("git,sql", {"git", "sql"}, {"git", "sql"}),
        ("sql,git,git,/", {"git", "sql"}, {"git", "sql"}),
        ("git,hr,nothing", {"git"}, {"git", "hr"}),
        ("regleta,GIT", set(), set()),
        (",", set(), set()),
        ("", {"git", "sql", "docs"}, {"git", "sql", "docs", "hr"}),
    ):
        assert mounts_listed(at(served, mounts), "ana-key") == of_ana
        assert mounts_listed(at(served, mounts), "admin-key") == of_admin
    assert "Unknown tool" in at(served, "git").call("git_block", key="ana-key")["error"]["message"]
    assert at(served, "git").post("tools/list").status_code == 401


def test_a_denied_mount_is_not_told_from_an_unknown_one(served):
    for method, params in (("tools/list", {}), ("tools/call", {"name": "hr_echo"}), ("prompts/list", {})):
        denied, unknown = (at(served, it).post(method, params, "ana-key") for it in ("git,hr", "git,zz"))
        assert (denied.status_code, denied.content) == (unknown.status_code, unknown.content)


def test_a_path_that_is_no_list_of_names_is_refused(served):
    for mounts in ("git/sql", "git, sql", "git%22", "*", "a" * (LONGEST_MOUNTS + 1)):
        answer = at(served, mounts).post("tools/list", key="ana-key")
        assert answer.status_code == 404
        assert "such as git,sql" in answer.text


@pytest.mark.parametrize("era", ERAS)
async def test_nothing_of_another_mount_is_listed_reached_or_suggested(served, era):
    mode = "auto" if era != "legacy" else era  # A given version is not greeted.
    async with over_http(at(served, "git"), "ana-key", mode=mode) as client:
        assert client.instructions == "## git\n\nProbe with care."
        for listing in (client.list_prompts, client.list_resources, client.list_resource_templates):
            listed = (await listing()).model_dump_json()
            assert "git" in listed
            assert "sql" not in listed
        # At /mcp these bare names are ambiguous.
        assert (await client.call_tool("echo", {"value": 1})).structured_content == {"value": 1}
        assert (await client.read_resource("note://first")).contents[0].text == "the first note"
        of_sql = (await client.list_resources()).resources[0].uri.replace("git", "sql")
        review = types.PromptReference(name="sql_review")
        for request in (
            client.call_tool("sql_echo"),
            client.get_prompt("sql_review", {"topic": "x"}),
            client.read_resource(of_sql),
            client.complete(review, {"name": "topic", "value": ""}),
        ):
            assert (await error_of(request)).message.startswith("Unknown")
        assert "'sql_echo'" not in (await error_of(client.call_tool("sql_ecko"))).message


async def test_a_listener_hears_only_of_its_mounts(served):
    async with over_http(served, "ana-key") as whole, over_http(at(served, "git"), "ana-key") as client:
        uris = [it.uri for it in (await whole.list_resources()).resources if it.uri.endswith("first")]
        async with client.listen(tools_list_changed=True, resource_subscriptions=uris) as events:
            async with whole.listen(tools_list_changed=True) as changes:
                await whole.call_tool("sql_grow", {"name": "extra"})
                await anext(changes)
            for mount in ("sql", "git"):
                await whole.call_tool(f"{mount}_touch", {"uri": "note://first"})
            with anyio.fail_after(30):
                assert await anext(events) == ResourceUpdated(next(it for it in uris if "git" in it))


def test_a_session_stays_at_the_mounts_that_it_was_opened_with(served):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    opened = at(served, "git").post("initialize", hello, "ana-key")
    session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
    answers = (at(served, it).post("ping", None, "ana-key", session) for it in ("git", "sql", ""))
    assert [it.status_code for it in answers] == [200, 404, 404]


async def test_search_and_scripts_are_narrowed(served):
    async with over_http(served, "coder-key") as whole:
        assert "sql_echo" in text_of(await whole.call_tool("regleta_search_tools", {"query": "echo"}))
    async with over_http(at(served, "git"), "coder-key") as client:
        assert "sql" not in (await client.list_tools()).model_dump_json()
        found = await client.call_tool("regleta_search_tools", {"query": "echo"})
        assert [tool["name"] for tool in found.structured_content["tools"]] == ["git_echo"]
        assert "Unknown tool" in text_of(await client.call_tool("regleta_call_tool", {"name": "sql_echo"}))
        for mount, fails in (("git", False), ("sql", True)):
            ran = await client.call_tool("regleta_run_code", {"code": f'await call("{mount}_echo", {{}})'})
            assert (ran.is_error, "Unknown tool" in text_of(ran)) == (fails, fails)


async def test_a_reload_in_mid_request_does_not_widen_it(served, folder):
    def reload():
        eventually((folder / "waiting").exists)
        served.change("reload", "admin-key").raise_for_status()
        (folder / "reloaded").touch()

    code = 'await call("git_echo", {"value": "after a reload"})\nawait call("sql_echo", {})'
    async with over_http(at(served, "git"), "coder-key") as client, anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, reload)
        assert "Unknown tool 'sql_echo'" in text_of(
            await client.call_tool("regleta_run_code", {"code": code})
        )


def test_a_middleware_still_runs_and_reaches_what_it_consults(served):
    answer = at(served, "git").call("git_echo", {"value": "guard me"}, "ana-key")
    assert answer["result"]["content"][0]["text"] == "{'value': 7}"


def test_the_rate_the_approvals_and_the_audit_are_the_callers_own(served):
    assert "approv" in json.dumps(at(served, "sql").call("whoami", key="slow-key"))
    assert "structuredContent" in at(served, "git").call("git_echo", key="slow-key")["result"]
    assert "Rate limit" in json.dumps(at(served, "docs").call("docs_echo", key="slow-key"))
    at(served, "git").call("docs_numbers", key="ana-key")
    [row] = eventually(
        lambda: [it for it in served.items("audit", "admin-key") if "docs_numbers" in it.values()]
    )
    assert (row["agent"], row["outcome"]) == ("ana", "denied")
    assert "narrowed" in json.dumps(row)


def test_commands_take_a_narrowed_url(served, folder):
    remote = ("--url", at(served, "git").url, "--key", "admin-key")
    listed = run_regleta("list", *remote, cwd=folder).stdout
    assert ("git_echo" in listed, "sql_echo" in listed) == (True, False)
    assert run_regleta("approvals", *remote, cwd=folder).returncode == 0


async def test_made_up_paths_push_out_no_other_callers_view(configure):
    names = [f"m{number}" for number in range(NARROWED_VIEWS + 1)]
    tables = "".join(f'mounts.{name}.plugin = "template"\n' for name in names)
    configure(f'plugins = []\nagents.ana.allow = ["*"]\nagents.bo.allow = ["*"]\n{tables}')
    async with local_gateway(None) as gateway:

        def view(agent, *mounts):
            return gateway.registry.view(gateway.agents.named(agent)._replace(mounts=frozenset(mounts)))

        of_ana, of_bo = view("ana", "m0"), view("bo", "m0")
        assert view("bo", "m0", "made-up") is of_bo
        for name in names:
            view("bo", name)
        assert view("bo", "m0") is not of_bo
        assert view("ana", "m0") is of_ana
        assert len(gateway.registry.views) == 1


def test_a_client_signs_in_at_a_narrowed_url(served):
    narrowed, resource = at(served, "git,sql"), f"{URL}/mcp/git,sql"
    challenge = narrowed.post("tools/list").headers["WWW-Authenticate"]
    assert f'resource_metadata="{URL}{WELL_KNOWN}/mcp/git,sql"' in challenge
    assert served.get(f"{WELL_KNOWN}/mcp/git,sql").json()["resource"] == resource
    client = OAuthClient(served)
    code = sent_back(client.consent(client.authorize(resource=resource), key="ana-key"))["code"]
    for other in ("https://other.example.com/mcp/git", f"{resource}/more", f"{resource}?a"):
        assert client.redeem(code, resource=other).json()["error"] == "invalid_target"
    token = client.redeem(code, resource=resource).json()["access_token"]
    assert mounts_listed(narrowed, token) == {"git", "sql"}


def test_an_issuers_token_for_a_narrowed_url_is_good_for_those_mounts_alone(serve, install):
    install("routed", ROUTED)
    with scripted_issuer() as issuer:
        served = serve(f"""
        plugins = ["routed"]
        mounts = {{ git.plugin = "template", sql.plugin = "template" }}
        agents.ana = {{ allow = ["*"], admin = true }}
        oidc = {{ issuer = "{issuer.url}", audience = "{URL}/mcp", claim = "sub" }}
        """)
        whole, narrow = (issuer.token(sub="ana", aud=f"{URL}/mcp{it}") for it in ("", "/git"))
        assert served.get(f"{WELL_KNOWN}/mcp/git").json()["resource"] == f"{URL}/mcp/git"
        assert mounts_listed(at(served, "sql"), whole) == {"sql"}
        for mounts in ("git", "git,sql", ""):
            assert mounts_listed(at(served, mounts), narrow) == {"git"}
        assert [served.get("/admin/api/mounts", it).status_code for it in (whole, narrow)] == [200, 403]
        assert [served.get("/plugins/routed/hello", it).status_code for it in (whole, narrow)] == [200, 404]
        for other in (f"{URL}0/mcp/git", f"{URL}/mcp/git/x", "/mcp/git", 7):
            assert served.post("tools/list", key=issuer.token(sub="ana", aud=other)).status_code == 401
