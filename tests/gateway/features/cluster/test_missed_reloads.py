"""A process that misses a reload does not serve what the others have taken away."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regleta.admin.config_rules import ConfigFile
from regleta.features.cluster.withdrawals import Access, Reload, Start
from regleta.settings import AgentConfig, MountConfig, Settings
from tests.support.installing import install_plugin
from tests.support.probe import PLUGIN
from tests.support.processes import PROJECT, eventually, serving

ADMIN = "admin-key"
BOT = 'agents.bot = { key = "bot-key", allow = ["probe"] }\n'
BASE = (
    f'plugins = ["probe"]\nadmin_key = "{ADMIN}"\nagents.kept = {{ key = "kept-key", allow = ["probe"] }}\n'
)


class Pair:
    """Two gateways on one store, whose files differ in more than the reloads change."""

    def __init__(self, root):
        self.folders = [root / "a", root / "b"]
        self.env = {"REGLETA_DATA_DIR": str(root / "data"), "PYTHONPATH": self._site(root)}
        for number, folder in enumerate(self.folders):
            folder.mkdir()
            self.save(number, BASE + BOT)

    def save(self, number, text):
        own = f'port = {4000 + number}\nagents.only{number}.key = "key-of-{number}"\n'
        (self.folders[number] / "regleta.toml").write_text(own + text, encoding="utf-8")

    def serving(self, number):
        return serving(self.folders[number], env=self.env)

    def _site(self, root):
        (root / "site").mkdir()
        install_plugin(root / "site", "probe", PLUGIN)
        return f"{root / 'site'}:{PROJECT}"


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


def status(served, key):
    return served.post("tools/list", key=key).status_code


def ready(served):
    return served.get("/ready").status_code == 200


def test_a_file_that_was_not_updated_serves_nothing_that_is_gone_until_it_is(pair, tmp_path):
    marker = tmp_path / "marker"
    with pair.serving(0) as a:
        with pair.serving(1) as b, ThreadPoolExecutor() as threads:
            waiting = {"name": "probe_wait", "arguments": {"seconds": 50, "marker": str(marker)}}
            call = threads.submit(b.post, "tools/call", waiting, "bot-key")
            eventually(marker.exists)
            pair.save(0, BASE + BOT.replace("bot-key", "new-key"))
            assert a.change("reload", ADMIN).status_code == 200
            assert call.result(20).status_code == 401
            assert [status(b, key) for key in ("bot-key", "kept-key", "key-of-1")] == [401, 200, 200]
            assert not ready(b)
            assert "agents.bot.key" in b.get("/ready", ADMIN).json()["config"]["error"]
            # Neither a reload of the old file nor a restart with it brings the key back.
            assert b.change("reload", ADMIN).status_code == 200
            assert status(b, "bot-key") == 401
        with pair.serving(1) as b:
            assert (status(b, "bot-key"), ready(b), ready(a)) == (401, False, True)
            pair.save(1, BASE + BOT.replace("bot-key", "new-key"))
            eventually(lambda: ready(b))
            assert [status(b, key) for key in ("bot-key", "new-key")] == [401, 200]


def test_a_broken_file_refuses_whom_a_change_concerns_until_that_is_undone(pair):
    with pair.serving(0) as a, pair.serving(1) as b:
        pair.save(1, "[mounts")
        pair.save(0, BASE + BOT.replace("] }", '], deny = ["probe_wait"] }'))
        a.change("reload", ADMIN)
        eventually(lambda: not ready(b))
        assert [status(b, "bot-key"), status(b, "kept-key"), status(a, "bot-key")] == [503, 200, 200]

        pair.save(0, BASE.replace('plugins = ["probe"]', "plugins = []") + BOT)
        a.change("reload", ADMIN)
        eventually(lambda: status(b, "kept-key") == 503)
        assert "mounts.probe" in b.get("/ready", ADMIN).json()["config"]["error"]
        assert (status(b, ADMIN), b.get("/admin/api/agents", ADMIN).status_code) == (503, 200)

        pair.save(0, BASE + BOT)
        a.change("reload", ADMIN)
        eventually(lambda: status(b, "bot-key") == 200)
        assert b.get("/ready").json() == {"status": "degraded"}


def test_one_gateway_that_restarts_with_what_it_had_removed_serves_it(pair):
    with pair.serving(0) as a:
        pair.save(0, BASE)
        assert a.change("reload", ADMIN).status_code == 200
    pair.save(0, BASE + BOT)
    with pair.serving(0) as a:
        assert (status(a, "bot-key"), ready(a)) == (200, True)


def test_redis_carries_a_revocation_and_a_reload_while_the_store_is_down(start_replicas, postgres):
    base = f'plugins = []\nadmin_key = "{ADMIN}"\n'
    a, b = replicas = start_replicas(base + 'agents.bot.key = "bot-key"')
    issued = a.change("keys", ADMIN, {"agent": "admin"}).json()
    assert status(b, issued["key"]) == 200
    with postgres.stopped():
        answer = a.change(f"keys/{issued['id']}", ADMIN, method="DELETE")
        assert (answer.status_code, "the replicas that Redis reaches" in answer.text) == (503, True)
        eventually(lambda: status(b, issued["key"]) != 200)
        for folder in replicas.folders:
            (folder / "regleta.toml").write_text(base, encoding="utf-8")
        assert a.change("reload", ADMIN).status_code == 200
        eventually(lambda: status(b, "bot-key") == 401)
    replicas.wait_until_ready()
    assert b.items("keys", ADMIN)[0]["revoked_at"]


ONE_AT_A_TIME = """
import os
from mcp.server.mcpserver import MCPServer

def regleta_server():
    if os.path.exists("claims"):
        os.mkdir("claims/first")
    return MCPServer("single", log_level=None)
"""


def test_a_worker_that_cannot_follow_refuses_even_while_the_store_is_locked(serve, configure, install):
    install("single", ONE_AT_A_TIME)
    base = f'plugins = []\nworkers = 2\nadmin_key = "{ADMIN}"\nmounts.single.plugin = "single"\n'
    served = serve(base + 'agents.bot.key = "bot-key"')

    def statuses(key):
        fresh = {"Connection": "close"}  # So that both workers are met.
        return {served.post("tools/list", key=key, headers=fresh).status_code for _ in range(16)}

    with closing(sqlite3.connect(".regleta/regleta.db")) as store:
        store.execute("BEGIN IMMEDIATE")
        Path("claims").mkdir()
        configure(base + "mounts.single.timeout = 5")
        served.process.send_signal(signal.SIGHUP)
        eventually(lambda: "refuses every caller" in served.output)
        assert statuses("bot-key") <= {401, 503}
    eventually(lambda: "has changed agents.bot" in served.output)
    assert (statuses("bot-key"), statuses(ADMIN)) == ({401}, {200})


def access(agents=None, mounts=None, guards=(), **settings):
    tables = {name: AgentConfig(**table) for name, table in (agents or {}).items()}
    mounted = {name: MountConfig(plugin="sql", **table) for name, table in (mounts or {}).items()}
    return Access(Settings(agents=tables, **settings), tables, mounted, guards, b"secret")


def after(*versions, saved_at=100, withdrawals=None, followed=False):
    withdrawals = {} if withdrawals is None else withdrawals
    for old, new in pairwise(versions):
        Reload.between(old, new, ConfigFile("a.toml", saved_at, True), followed=followed).apply_to(
            withdrawals
        )
    return withdrawals


def missed(config, withdrawals):
    return sorted(set(map(str, config.violations(withdrawals))))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"agents": {"a": {"admin": True}}}, {"agents": {"a": {}}}, ["agents.a.admin"]),
        ({"agents": {"a": {"scopes": ["s"]}}}, {"agents": {"a": {}}}, ["agents.a.scopes"]),
        ({"agents": {"a": {}}}, {"agents": {"a": {"rate": "1/day"}}}, ["agents.a.rate"]),
        ({"oidc": {"issuer": "https://id.example.com", "audience": "x"}}, {}, ["oidc"]),
        ({"mounts": {"m": {}}}, {"mounts": {"m": {"enabled": False}}}, ["mounts.m"]),
        ({"mounts": {"m": {}}}, {"mounts": {"m": {"settings": {"hide": ["t"]}}}}, ["mounts.m.settings.hide"]),
        ({}, {"mounts": {"g": {}}, "guards": ["g"]}, ["mounts.g"]),
        ({"mounts": {"m": {"settings": {"url": "/a"}}}}, {"mounts": {"m": {"settings": {"url": "/b"}}}}, []),
        ({}, {"agents": {"a": {"deny": ["x"]}}, "mounts": {"m": {"pin": True}}}, []),
        ({"agents": {"a": {"deny": ["x"]}}}, {"agents": {"a": {"allow": ["y"]}}}, []),
    ],
)
def test_what_a_reload_takes_away(old, new, expected):
    assert missed(access(**old), after(access(**old), access(**new))) == expected


_ENTRIES = st.lists(st.sampled_from("xyz"), unique=True)
_TABLES = st.fixed_dictionaries({"allow": _ENTRIES, "deny": _ENTRIES, "approve": _ENTRIES})


@given(st.lists(st.dictionaries(st.sampled_from("ab"), _TABLES), min_size=2, max_size=5))
def test_an_old_config_is_served_only_to_agents_that_have_at_least_as_much_in_the_newest(history):
    withdrawals, newest = after(*map(access, history)), history[-1]
    assert missed(access(newest), withdrawals) == []
    for agents in history:
        refused = {rule.agent for rule in access(agents).violations(withdrawals)}
        for name in agents.keys() - refused:
            assert set(agents[name]["allow"]) <= set(newest[name]["allow"])
            assert all(set(agents[name][key]) >= set(newest[name][key]) for key in ("deny", "approve"))


@pytest.mark.parametrize(
    ("path", "saved_at", "given_back"),
    [("a.toml", 50, False), ("a.toml", 150, True), ("b.toml", 150, False), ("b.toml", 10**6, True)],
)
def test_a_replica_that_starts_gives_back_only_with_a_newer_file(path, saved_at, given_back):
    old = access({"a": {}})
    withdrawals = after(old, access())
    Start(ConfigFile(path, saved_at, True), old, is_open=False).apply_to(withdrawals)
    assert (not withdrawals) == given_back


def test_a_follower_that_lags_gives_nothing_back():
    first, second = access(), access({"a": {}})
    withdrawals = after(first, second, first, saved_at=100)
    assert missed(second, after(first, second, saved_at=50, withdrawals=withdrawals, followed=True))
