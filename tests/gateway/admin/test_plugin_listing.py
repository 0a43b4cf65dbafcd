"""What authors are told of their plugins: the settings' schema, and why one does not load."""

import json
from pathlib import Path

import pytest

from regleta import __version__
from regleta.admin import reports as plugin_reports
from regleta.masking import Secrets
from regleta.mounts.loading import Plugins
from tests.support.clients import text_of, tool_names

HOOK = "def regleta_health(): ..."
MODEL = """
import os
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, Field, SecretStr
def regleta_settings(): return Settings
"""
RICH = """
import threading
class Login(BaseModel):
    user: str = "ana"
    password: str = "hidden-1"
class Settings(BaseModel, arbitrary_types_allowed=True):
    folder: Path = Field(description=f"Read in {threading.current_thread().name}")
    default: Literal["a", "b"] = "a"
    limit: float = float("inf")
    token: str = Field("hidden-2", examples=["hidden-3"])
    words: list[SecretStr] | None = ["hidden-4"]
    url: str = "postgres://ana:hidden-5@db/shop"
    headers: dict[str, str] = {"X-Team": "hidden-6"}
    login: Login = Login()
    lock: threading.Event = threading.Event()
    inner: "Settings | None" = None
"""
NO_SCHEMA = "class Settings(BaseModel, json_schema_extra=lambda schema: 1 / 0): ..."


def test_a_mistake_reads_the_same_wherever_it_is_shown(install, regleta, serve):
    install("twice", HOOK)
    install("twice", HOOK, distribution="another")
    install("typo", "def regletta_server(): ...")
    install("argument", "def regleta_routes(contxt): ...")
    install("future", "open('imported', 'w')", requires=["Regleta[openai] >=99"])
    install("a-b", HOOK)
    install("a_b", HOOK, distribution="other")
    messages = {
        "twice": "The packages another and regleta-twice both provide a plugin named 'twice'. Uninstall one.",
        "typo": "unknown hook 'regletta_server'. Did you mean 'regleta_server'?",
        "argument": "regleta_routes has the unknown argument 'contxt'. It may take 'context'.",
        "future": f"The plugin 'future' needs Regleta >=99, and this is {__version__}.",
        "a-b": "The plugins 'a-b' and 'a_b' would share the mount 'a-b'.",
    }
    served = serve(f"plugins = {[*messages, 'a_b']}")
    mounts, listed, checked = served.mounts(), regleta("plugins"), regleta("check")
    assert checked.returncode == 1
    for name, message in messages.items():
        assert mounts[name]["state"] == "failed"
        assert all(message in text for text in (mounts[name]["error"], listed.stdout, checked.stdout))
    assert listed.stdout.count(messages["a-b"]) == 2
    assert not Path("imported").exists()


async def test_a_table_settles_a_contested_mount_name(install, connect):
    server = "from mcp.server.mcpserver import MCPServer as S\ns = S('s')\ns.add_tool(lambda: 1, name='{}')"
    install("a-b", server.format("dash"), attribute="s")
    install("a_b", server.format("line"), attribute="s", distribution="other")
    async with connect('mounts.c.plugin = "a_b"') as client:
        assert {"a-b_dash", "c_line"} <= set(await tool_names(client))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def relgeta_routes(): ...", "Did you mean 'regleta_routes'?"),
        ("def Regleta_Server(): ...", "Did you mean 'regleta_server'?"),
        ("def regletaserver(): ...", "Did you mean 'regleta_server'?"),
        ("def regleta_command(): ...", "Did you mean 'regleta_commands'?"),
        ("def regleta_widgets(): ...", "This Regleta has regleta_server, regleta_settings,"),
        ("import regleta\n@regleta.hookimpl\ndef server(): ...", "Did you mean 'regleta_server'?"),
        ("def regleta_settings(context): ...", "unknown argument 'context'. It takes none."),
        ("async def regleta_server(): ...", "regleta_server must be a plain def, not async."),
        ("regleta_server = object()", "regleta_server must be a function."),
    ],
)
def test_a_wrong_hook_is_named_even_beside_a_right_one(install, source, message):
    install("mine", f"{HOOK}\n{source}")
    assert message in Plugins().load("mine").error


def test_a_helper_is_not_taken_for_a_misspelt_hook(install):
    names = ["register_routes", "regular_middleware", "_regleta_server", "build_server", "settings"]
    install("mine", "\n".join([HOOK, *(f"def {name}(): ..." for name in names)]))
    assert Plugins().load("mine").error is None


@pytest.mark.parametrize(
    ("requirement", "fits"),
    [
        ("regleta", True),
        (f"regleta (>={__version__})", True),
        ("regleta @ file:///wheels/regleta.whl", True),
        ("regleta-other>=99", True),
        ("regleta>=99; extra == 'next'", True),
        ("regleta>=99; python_version < '3'", True),
        ("regleta>=99; python_version >= '3'", False),
        (f"regleta<{__version__}", False),
    ],
)
def test_only_a_requirement_on_regleta_that_applies_is_held(install, requirement, fits):
    install("mine", HOOK, requires=["pydantic>=99", requirement])
    error = Plugins().load("mine").error
    assert error is None if fits else "needs Regleta" in error


def test_the_listings_show_schemas_without_secrets(install, regleta, serve):
    install("rich", MODEL + RICH)
    install("odd", MODEL + NO_SCHEMA)
    served = serve("plugins = []")
    items, printed, table = served.items("plugins"), regleta("plugins", "--json"), regleta("plugins")
    assert "hidden-" not in json.dumps(items) + printed.stdout + table.stdout
    assert printed.stderr == ""
    for listing in (json.loads(printed.stdout), items):
        schemas = {item["name"]: item["settings_schema"] for item in listing if not item["error"]}
        assert (schemas["odd"], schemas["template"]) == (None, None)
        assert schemas["sql"]["properties"]["max_rows"]["default"] == 200
        fields = schemas["rich"]["$defs"]["Settings"]["properties"]
        assert fields["login"]["default"] == {"user": "ana", "password": "***"}
    assert "MainThread" not in fields["folder"]["description"]
    rows = [" ".join(line.split()) for line in table.stdout.splitlines()]
    assert {'rich default a|b "a"', "rich words array of secret", "rich lock any"} <= set(rows)
    assert "rich folder path required Read in MainThread" in rows


async def test_an_import_that_hangs_does_not_hang_the_listing(install, monkeypatch):
    install("aaa", f"import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n{HOOK}")
    reporter = plugin_reports.PluginReporter(Plugins(), Secrets())
    with monkeypatch.context() as patched:
        patched.setattr(plugin_reports, "IMPORT_WAIT", 0.05)
        waiting = await reporter.reports({})
    Path("go").touch()
    assert "has taken more than" in waiting[0].error
    assert (await reporter.reports({}))[0].error is None


async def test_a_model_that_raises_fails_only_its_mount(install, connect):
    install(
        "mine", MODEL + "class Settings(BaseModel): a: str = Field(default_factory=lambda: os.environ['?'])"
    )
    async with connect("") as client:
        assert "degraded" in text_of(await client.call_tool("health_check"))


async def test_paths_are_made_absolute_in_any_container(install, connect, tmp_path):
    source = """
class Settings(BaseModel): folders: dict[str, tuple[Path, ...]]
def regleta_health(context): Path("seen").write_text(str(context.settings.folders["a"][0]))"""
    install("mine", MODEL + source)
    async with connect('plugins = []\nmounts.mine = { plugin = "mine", settings.folders.a = ["b"] }'):
        assert Path("seen").read_text() == str(tmp_path / "b")


async def test_a_bare_server_that_is_mounted_twice_has_a_lifespan_for_each(install, connect):
    source = """
        import contextlib, itertools
        from mcp.server.mcpserver import Context, MCPServer
        runs = itertools.count()
        @contextlib.asynccontextmanager
        async def lifespan(_): yield next(runs)
        server = MCPServer("s", lifespan=lifespan, log_level=None)
        @server.tool()
        def run(ctx: Context) -> int: return ctx.request_context.lifespan_context"""
    install("bare", source, attribute="server")
    async with connect('plugins = ["bare"]\nmounts.again.plugin = "bare"') as client:
        assert {text_of(await client.call_tool(name)) for name in ("bare_run", "again_run")} == {"0", "1"}
