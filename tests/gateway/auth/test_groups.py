"""Groups, from the config and from a token. The people are fictional."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from regleta.auth import Agents, ApiKeys, authentication
from regleta.calls import Person
from regleta.errors import ConfigError
from regleta.features import rates
from regleta.settings import Settings, load_settings
from regleta.settings.data_folder import DataFolder
from regleta.settings.tables import Rate
from regleta.store import Store
from tests.support.issuer import AUDIENCE, scripted_issuer
from tests.support.processes import eventually

ADMIN = "admin-key"
PLUGIN = """
from mcp.server import MCPServer
from regleta import current_agent

def regleta_server():
    server = MCPServer("who", log_level=None)

    @server.tool()
    def groups() -> str:
        return " ".join(sorted(current_agent().groups))

    return server
"""
CONFIG = f"""
plugins = ["probe", "who"]
admin_key = "{ADMIN}"
approval_wait = 0
agents.bot = {{ key = "bot-key", groups = ["Eng"] }}
agents.kim = {{ groups = ["held"] }}
groups.eng = {{ allow = ["probe_echo", "probe_wait", "who"], members = ["*@eng.example.com"] }}
groups.slow = {{ allow = ["who"], rate = "1/hour" }}
groups.held = {{ allow = ["probe_echo"], approve = ["probe_echo"] }}
groups.masked = {{ redact = ["emails"], deny = ["who"] }}
groups.red = {{ allow = ["probe_echo"], arguments.probe_echo.value = ["red"] }}
groups.blue = {{ allow = ["probe_echo"], arguments.probe_echo.value = ["blue"] }}
groups.brief = {{ allow = ["probe_echo"], max_result = "1KB" }}
groups.seekers = {{ discovery = "search" }}
"""


@pytest.fixture
def issuer():
    with scripted_issuer() as running:
        yield running


@pytest.fixture
def company(install, probe, issuer):
    install("who", PLUGIN)
    oidc = f'issuer = "{issuer.url}", audience = "{AUDIENCE}", claim = "email", scopes = ["api://x/use", "b"]'
    return f"{CONFIG}oidc = {{ {oidc} }}\n"


@pytest.fixture
def agents(tmp_path):
    folder = DataFolder(tmp_path)
    store = Store(tmp_path / "store.db")
    yield lambda **settings: Agents(Settings(**settings), folder, ApiKeys(store))
    store.close()


def person(name, *groups, **more):
    return Person("https://id.example.com", name, name, frozenset(groups), **more)


def test_people_get_what_their_groups_give(serve, company, issuer, configure, in_store, tmp_path):
    served = serve(company)

    def token(*groups, email="ana@example.com", sub="1"):
        return issuer.token(sub=sub, email=email, groups=groups)

    def call(key, tool, **arguments):
        return served.post("tools/call", {"name": tool, "arguments": arguments}, key).text

    def listed(key):
        return {tool["name"] for tool in served.post("tools/list", key=key).json()["result"]["tools"]}

    assert served.post("tools/list").headers["WWW-Authenticate"].endswith(', scope="api://x/use b"')
    metadata = served.get("/.well-known/oauth-protected-resource/mcp").json()
    assert metadata["scopes_supported"] == ["api://x/use", "b"]

    many = [f"{number:036}" for number in range(400)]
    for key in ("bot-key", token("/ENG", *many), token(email="Bo@ENG.example.com")):
        assert listed(key) == {"probe_echo", "probe_wait", "who_groups"}
        assert '"text":"eng"' in call(key, "who_groups")
    refused = served.post("tools/list", key=token("sales"))
    assert (refused.status_code, "[groups.NAME]" in refused.text) == (403, True)
    assert listed(token("eng", "masked")) == {"probe_echo", "probe_wait"}
    assert "[redacted: email" in call(token("eng", "masked"), "probe_echo", value="bo@example.com")
    assert "regleta_search_tools" in listed(token("eng", "seekers"))
    for value, allowed in (("red", True), ("blue", True), ("green", False)):
        assert ('"isError":true' not in call(token("red", "blue"), "probe_echo", value=value)) is allowed

    limited = ["Rate limit" in call(token("slow", **who), "who_groups") for who in ({}, {"sub": "2"})]
    assert limited == [False, False]
    assert "Rate limit" in call(token("slow", email="renamed@example.com"), "who_groups")
    assert served.items("audit?outcome=limited", ADMIN)[0]["agent"] == "renamed@example.com"
    assert "ana@example.com" not in (metrics := served.get("/metrics", ADMIN).text)
    assert 'agent="(people)"' in metrics

    kept = json.loads(call(token("brief"), "probe_echo", value="x " * 2000))["result"]["_meta"]
    for sub, owns in (("1", True), ("2", False)):
        part = call(token("brief", sub=sub), "regleta_read_result", id=kept["regleta/result"]["id"], part=2)
        assert ("x x x" in part) is owns

    def approve(key):
        request = re.search(r"request (\w+) is pending", call(key, "probe_echo"))[1]
        assert served.change(f"approvals/{request}/approve", ADMIN).status_code == 200
        return request

    approve(token("held"))
    assert served.change("reload", ADMIN).status_code == 200
    assert "is pending" in call(token("held", sub="2"), "probe_echo")
    assert "approval" not in call(token("held"), "probe_echo")
    # As the release stored it: under the table's name.
    released = hashlib.sha256(b'["kim", "tools/call", "probe_echo", {}]null').hexdigest()
    in_store(
        "UPDATE regleta_approvals SET fingerprint = ? WHERE id = ?", released, approve(token(email="kim"))
    )
    assert "approval" not in call(token(email="kim"), "probe_echo")

    with ThreadPoolExecutor() as threads:
        waiting = []
        for name, key in (("person", token("red", email="bo@eng.example.com")), ("robot", "bot-key")):
            waiting.append(threads.submit(call, key, "probe_wait", seconds=20, marker=str(tmp_path / name)))
            eventually((tmp_path / name).exists)
        configure(company.replace("*@eng.", "*@other.").replace('["Eng"]', "[]"))
        assert served.change("reload", ADMIN).status_code == 200
        assert all("stopped being valid" in answer.result(10) for answer in waiting)


def test_a_listing_says_where_each_grant_comes_from(configure, company, regleta):
    configure(company)
    listed = regleta("list", "tools", "--agent", "bo@eng.example.com", "--group", "held", "--json")
    notes = {tool["name"]: tool["guard"] for tool in json.loads(listed.stdout)}
    assert notes["probe_echo"] == ["allowed by groups.eng, groups.held", "needs approval, by groups.held"]
    assert notes["who_groups"] == ["allowed by groups.eng"]


def test_lists_add_up_and_the_first_to_set_a_value_decides(agents):
    groups = {
        "a": {"deny": ["x"], "scopes": ["one"], "read_only": True},
        "b": {"deny": ["y"], "scopes": ["two"], "rate": "2/hour", "admin": True, "discovery": "search"},
        "c": {"rate": "3/hour"},
    }
    own = {"groups": ["c", "b"], "rate": "1/hour", "admin": False, "discovery": "list", "read_only": True}
    found = agents(groups=groups, agents={"own": own})
    ana = found.vouched_for(person("ana", "c", "b", "a"))
    assert (ana.grants.deny, ana.agent.scopes) == ({"x", "y"}, {"one", "two"})
    assert (ana.grants.rate.calls, ana.grants.admin, ana.grants.searches) == (2, True, True)
    assert [part.read_only for part in ana.grants.parts] == [True, False, False]
    assert found.vouched_for(person("bo", "a", "b", "c", "other")).grants is ana.grants
    grants = found.named("own").grants
    assert (grants.rate.calls, grants.admin, grants.searches) == (1, False, False)
    assert all(part.read_only for part in grants.parts)


def test_no_name_leads_where_it_should_not(agents):
    tables = {"bot": {"key": "k"}, "Kim": {}, "twin": {}, "TWIN": {}, "jo@example.com": {"key": "j"}}
    groups = {"all": {"members": ["a*"], "admin": True}, "k": {"members": ["*@kö.example"]}, "eng": {}}
    found = agents(agents=tables | {"anonymous": {}}, groups=groups)
    assert not found.authenticate(None).agent.groups | found.named("admin").agent.groups
    kelvin = "\N{KELVIN SIGN}"
    for refused in (
        *(person(name, "eng") for name in ("admin", "ADMIN", "Anonymous", "Twin")),
        *map(person, (f"{kelvin}im", f"x@{kelvin}ö.example", "x@kö.example.evil")),
        person("x", kelvin, "/other/eng", "eng/sub"),
        person("x@kö.example", verified=False),
        person("x@kö.example", groups_problem="Too many."),
    ):
        assert found.vouched_for(refused) is None, refused
    names = {"Bot": "bot", "kIM": "Kim", "Jo@Example.com": "jo@example.com", "x@KÖ.example": "x@KÖ.example"}
    assert {name: found.vouched_for(person(name)).agent.name for name in names} == names
    assert agents(agents=tables).vouched_for(person("Kim", groups_problem="Too many."))


def test_what_is_kept_of_people_is_bounded(agents, monkeypatch):
    monkeypatch.setattr(authentication, "MOST_PEOPLE", 2)
    found = agents(groups={"all": {"members": ["*"]}})
    first = found.vouched_for(person("0"))
    assert found.vouched_for(person("0")) is first
    assert all(found.vouched_for(person(name)) for name in "12")
    assert found.vouched_for(person("0")) is not first


async def test_only_rate_windows_that_have_emptied_are_forgotten(agents, tmp_path, monkeypatch):
    monkeypatch.setattr(rates, "_TIDY_FROM", 2)
    found, store = agents(groups={"all": {"members": ["*"]}}), Store(tmp_path / "store.db")
    limits = rates.RateLimits(store)
    for name, seconds in (("gone", 0), ("here", 3600)):
        await limits.spend(found.vouched_for(person(name)), Rate(1, "hour", seconds))
    await limits.jobs().write[0]()
    store.close()
    assert [whose.rpartition("#")[2] for whose in limits._windows] == ["here"]


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ('groups.eng = {}\nagents.a.groups = ["enng"]', r"no \[groups.enng\] table. Did you mean 'eng'"),
        ('groups.eng = {}\ngroups."/Eng" = {}', "are one group"),
        ('groups.eng.key = "k"', "Unknown key"),
        ('groups.ops.admin = true\nagents.anonymous.groups = ["ops"]', "everyone an admin"),
        ('public_url = "http://mcp.example.com"', "must start with https"),
        ('public_url = "https://example.com/tools"', "no path"),
        ('oidc = { issuer = "https://i.example", client_id = "c" }', "needs public_url"),
        ('oidc = { issuer = "https://i.example", audience = "a", client_secret = "s" }', "needs client_id"),
        ('oidc = { issuer = "https://i.example", audience = "a", scopes = ["a b"] }', "no spaces"),
        ('mounts.m = { command = "c", account = "oauth" }', "needs a url"),
        ('mounts.m = { command = "c", account = "token" }', "needs a place"),
    ],
)
def test_a_wrong_setting_is_explained(configure, config, problem):
    configure(config)
    with pytest.raises(ConfigError, match=problem):
        load_settings()


def test_a_public_url_is_an_origin_and_closes_the_gateway(agents):
    assert Settings(public_url="https://MCP.example.com:443/mcp/").public_url == "https://mcp.example.com"
    assert agents().is_open
    assert agents(public_url="http://localhost:3001").authenticate(None) is None


@pytest.mark.parametrize("weak", ["", "changeme", "x" * 64, "changeme" + " " * 20])
def test_a_weak_secret_key_is_refused_on_loopback_too(weak):
    with pytest.raises(ValueError, match="16 or more random characters"):
        Settings(secret_key=weak)
