"""`deny` and `approve` cover what they were meant to, and plugins can ask about them."""

import string
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

from regleta.auth.policy import Policy
from regleta.catalogue import Catalogue, Section, View
from regleta.features.rule_review.review import Review
from regleta.mounts.listing import Kind, Listing
from regleta.settings.sources import validate_settings
from tests.support.clients import error_of, text_of
from tests.support.processes import eventually

MOUNTS = {
    "template": ("template", ["greet", "calculate"]),
    "hr": ("personnel", ["get_employee", "update_employee"]),
    "sql": ("sql", ["query"]),
    "shop": ("sql", ["query"]),
    "git": (None, ["git_commit", "list_deleted"]),
    "bill": (None, ["pay"]),
    "db1": (None, []),
    "db2": (None, ["run"]),
    "plain": (None, ["wipe"]),
    "wiki": ("docs", []),
}


def section(mount, tools):
    lists = {**Listing().lists, Kind.TOOL: [{"name": name, "inputSchema": {}} for name in tools]}
    if mount == "hr":
        lists[Kind.TEMPLATE] = [{"uriTemplate": "employee://{id}"}]
        lists[Kind.RESOURCE] = [{"uri": "employee://1", "_meta": {"regleta/aliases": ["employee://boss"]}}]
    if mount == "wiki":
        lists[Kind.TEMPLATE] = [{"uriTemplate": "wiki://page/{+path}"}]
        lists[Kind.RESOURCE] = [{"uri": f"wiki://page/{it}.md"} for it in ("private/pay", "plan2024")]
    owner = SimpleNamespace(
        name=mount, state="ready", stands_in=False, config=SimpleNamespace(prefix=mount != "plain")
    )
    return Section(owner, Listing(lists), 50)


CATALOGUE = Catalogue(section(mount, tools) for mount, (_, tools) in MOUNTS.items())
PLUGINS = {mount: plugin for mount, (plugin, _) in MOUNTS.items()}
PROBED = ["employee://hr/1", "employee://hr/2"]
TEMPLATE = ["template_greet", "template_calculate"]


def denied_by(pattern):
    view = View(CATALOGUE, Review(CATALOGUE, PLUGINS).as_meant(Policy(["*"], [pattern])))
    tools = [name for name in CATALOGUE.entries[Kind.TOOL] if not view.find(Kind.TOOL, name)]
    return tools + [uri for uri in PROBED if "hr" not in [it.mount for it in view.find(Kind.RESOURCE, uri)]]


def warnings_on(pattern):
    settings = validate_settings({"test": {"agents": {"bot": {"deny": [pattern]}}}})
    return Review(CATALOGUE, PLUGINS).restriction_warnings(settings)["agents.bot"]


@pytest.mark.parametrize(
    ("pattern", "denied", "warning"),
    [
        ("template_calculate", ["template_calculate"], None),
        ("calculate", ["template_calculate"], "covers 'template_calculate', as bare names"),
        ("template_Calculate", ["template_calculate"], "covers 'template_calculate'"),
        ("TEMPLATE", TEMPLATE, "covers 'template'"),
        ("update_*", ["hr_update_employee"], "covers 'hr_update_employee'"),
        ("git_commit", ["git_git_commit"], "covers 'git_git_commit'"),
        ("plain_wipe", ["wipe"], "covers 'wipe'"),
        ("template_calcuate", ["template_calculate"], "matches nothing, so it covers 'template_calculate'"),
        ("calcuate", ["template_calculate"], "matches nothing, so it covers 'calculate'"),
        ("tempalte", TEMPLATE, "so it covers 'template'"),
        ("tempalte_*", TEMPLATE, "so it covers 'template_*'"),
        ("template.*", TEMPLATE, "so it covers 'template_*'"),
        ("hr_updte_*", ["hr_update_employee"], "so it covers 'hr_update_*'"),
        ("personnel_update_*", ["hr_update_employee"], "names a plugin in place of its mount"),
        ("personel_update_*", ["hr_update_employee"], "so it covers 'hr_update_*'"),
        ("personnel_updte_employee", ["hr_update_employee"], "so it covers 'hr_update_employee'"),
        ("personnel", ["hr_get_employee", "hr_update_employee", *PROBED], "so it covers 'hr'"),
        ("employee://personnel/*", PROBED, "so it covers 'employee://hr/*'"),
        ("employee://hr/{id}", PROBED, "so it covers 'employee://hr/*'"),
        ("employe://hr/2", ["employee://hr/2"], "so it covers 'employee://hr/2'"),
        ("employee://2", ["employee://hr/2"], None),
        ("employee://hr/boss", ["employee://hr/1"], None),
        ("employee://hr/3", [], None),
        ("sql", ["sql_query"], None),
        ("sql_*", ["sql_query"], None),
        ("db1_run", [], None),
        *((it, [], "matches nothing.") for it in ("delete_*", "*kill*", "*_delete", "rm_*", "gt_*", "drop")),
    ],
)
def test_what_an_entry_covers_and_what_is_said_of_it(pattern, denied, warning):
    assert denied_by(pattern) == denied
    said = warnings_on(pattern)
    assert [warning in text for text in said] == [True] if warning else said == []


@pytest.mark.parametrize("start", ["wiki://page/", "wiki://wiki/page/", "docs://docs/page/"])
def test_a_template_that_fits_a_slip_does_not_excuse_it(start):
    def hidden(path):
        view = View(CATALOGUE, Review(CATALOGUE, PLUGINS).as_meant(Policy(["*"], [start + path])))
        pages = ("private/pay.md", "plan2024.md")
        listed = [entry.name for entry in view.listed(Kind.RESOURCE)]
        return [page for page in pages if f"wiki://wiki/page/{page}" not in listed]

    for slip in ("privte/*", "pirvate/pay.md", "private/pay", "private", "private/"):
        assert hidden(slip) == ["private/pay.md"], slip
        assert "so it covers" in warnings_on(start + slip)[0]
    assert hidden("plan2025.md") == hidden("drafts/*") == []


def test_any_one_typo_in_a_name_still_covers_it():
    draw = Random(5)
    for _ in range(300):
        name = draw.choice(["template_calculate", "hr_update_employee", "shop_query"])
        at, letter = draw.randrange(len(name) - 1), draw.choice(string.ascii_letters + "_- ")
        before, one, two, after = name[:at], name[at], name[at + 1], name[at + 2 :]
        slip = before + draw.choice([two, letter + two, letter + one + two, two + one]) + after
        assert name in denied_by(slip), slip


def test_allow_grants_only_what_it_spells_out():
    for pattern in ("calculate", "template_Calculate", "template_calcuate", "personnel"):
        assert View(CATALOGUE, Review(CATALOGUE, PLUGINS).as_meant(Policy([pattern]))).sections() == []


def test_a_slip_is_enforced_and_shown_in_the_log_the_api_and_the_check(serve, regleta):
    served = serve(
        """plugins = ["template"]
        admin_key = "key-1"
        approval_wait = 0
        agents.bot = { key = "key-2", allow = ["*"], deny = ["template_calcuate"], approve = ["Sumar"] }"""
    )
    assert "Unknown tool" in served.call("template_calculate", key="key-2")["error"]["message"]
    assert "needs an admin's approval" in str(served.call("template_sumar", {"a": 1, "b": 2}, "key-2"))
    (warnings,) = [agent["warnings"] for agent in served.items("agents", "key-1") if agent["name"] == "bot"]
    assert [warning.split(",")[0] for warning in warnings] == ["In agents.bot.deny", "In agents.bot.approve"]
    checked = regleta("check").stderr
    for times in (1, 2):
        eventually(lambda times=times: [served.output.count(warning) for warning in warnings] == [times] * 2)
        served.change("reload", "key-1")
    assert all(warning in checked for warning in warnings)


ASKING = """
from mcp.server.mcpserver import MCPServer
def regleta_server(context):
    server = MCPServer("s", log_level=None)
    server.add_tool(lambda: "", name="query")
    @server.resource("note://{name}")
    def note(name: str) -> str: return name
    @server.tool()
    def ask() -> str:
        answers = context.may_call("query"), context.forbids("query"), context.may_read("note://a")
        return " ".join(map(str, (*answers, context.read_rules() is None)))
    return server
def regleta_is_sample(context): return not (context.data_dir / "real").exists()
"""


@pytest.mark.parametrize(
    ("table", "answers"),
    [
        ('allow = ["*"]', "True False True True"),
        ('allow = ["m_ask"]', "False False True True"),
        ('allow = ["*"], deny = ["m_qurey"]', "False True True True"),
        ('allow = ["*"], approve = ["m_q*"]', "False True True True"),
        ('allow = ["*"], deny = ["note://m/a"]', "True False False False"),
        ('allow = ["*"], approve = ["note://m/*"]', "True False False False"),
        ('allow = ["*"], deny = ["note://m/b"]', "True False True False"),
    ],
)
async def test_a_plugin_can_ask_what_its_caller_may_use(connect, install, table, answers):
    install("asking", ASKING)
    async with connect(
        f'plugins = []\nmounts.m.plugin = "asking"\nagents.bot = {{ {table} }}', "bot"
    ) as client:
        assert text_of(await client.call_tool("ask")) == answers


@pytest.mark.parametrize(
    ("approve", "answers"), [(["m"], "True False True True"), (["m_ask", "m_query"], "False True True True")]
)
def test_an_approval_satisfies_only_the_entries_that_asked_for_it(serve, install, approve, answers):
    install("asking", ASKING)
    served = serve(
        f"""plugins = []
        admin_key = "key-1"
        approval_wait = 0
        mounts.m.plugin = "asking"
        agents.bot = {{ key = "key-2", allow = ["*"], approve = {approve} }}"""
    )
    assert "There is no 'dry_run'" in str(served.call("ask", {"dry_run": True}, "key-2"))
    assert served.items("approvals", "key-1") == []
    served.call("ask", key="key-2")
    (request,) = served.items("approvals", "key-1")
    served.change(f"approvals/{request['id']}/approve", "key-1")
    assert served.call("ask", key="key-2")["result"]["content"][0]["text"] == answers


async def test_production_mounts_a_sample_only_if_the_config_names_it(connect, install):
    install("asking", ASKING)
    production = 'env = "production"\ndata_dir = "data"\n'
    async with connect(production, "admin") as client:
        assert "Unknown tool" in (await error_of(client.call_tool("asking_ask"))).message
        assert {tool.name.partition("_")[0] for tool in (await client.list_tools()).tools} == {"template"}
    async with connect(production + 'plugins = ["asking"]', "admin") as client:
        assert not (await client.call_tool("asking_ask")).is_error
    Path("data/mounts/asking/real").touch()
    async with connect(production, "admin") as client:
        assert not (await client.call_tool("asking_ask")).is_error
