"""`workers = N`, on SQLite and with no Redis."""

import asyncio
import os
import re
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx2
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from regleta.errors import ConfigError
from regleta.features.cluster.scaling import check_scaling, scaling_warnings
from regleta.settings import load_settings
from tests.support import heavy
from tests.support.mounting import alive, unruly, value_of
from tests.support.processes import REGLETA, eventually

KEY = "admin-key"
BASE = f'plugins = []\nadmin_key = "{KEY}"\nworkers = 2\n'
BOT = 'agents.bot = { key = "bot-key", allow = ["*"] }\n'
REDIS = 'redis_url = "redis://127.0.0.1:1"\n'
RATE = 'agents.bot.rate = "5/minute"\n'
ISOLATED = unruly("u", more='isolation = "agent"')
ASK_PID = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "u_pid"}}


def burst(served, key=KEY, connections=40):
    """A call on each of so many connections, which are opened together."""

    async def send():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False) as http:
            calls = (http.post(served.url, json=ASK_PID, timeout=60) for _ in range(connections))
            return await asyncio.gather(*calls)

    return asyncio.run(send())


def servers(served):
    """How many calls of a burst each worker's stdio server got, by its pid."""
    return Counter(value_of(answer.json()) for answer in burst(served))


def statuses(served, key):
    return {answer.status_code for answer in burst(served, key, 20)}


def calls_by_worker(served):
    scraped = httpx2.get(
        f"{served.base}/metrics", headers={"Authorization": f"Bearer {KEY}"}, trust_env=False
    )
    [calls] = [it for it in text_string_to_metric_families(scraped.text) if it.name == "regleta_calls"]
    return {sample.labels["worker"]: sample.value for sample in calls.samples}


def family(served):
    return [process.pid for process in psutil.Process(served.process.pid).children(recursive=True)]


def test_workers_share_the_load_follow_reloads_are_replaced_and_drain(serve, configure, regleta):
    served = serve(BASE + BOT + unruly("u"))
    first = servers(served)
    assert len(first) == 2
    assert min(first.values()) >= 5  # A fair deal gives fewer once in five million times.
    for _ in range(5):
        assert sorted(calls_by_worker(served).values()) == sorted(first.values())
    assert "already in use" in regleta("serve", "--port", served.base.rpartition(":")[2]).stderr

    assert served.change("mounts/u/restart", KEY).status_code == 200
    eventually(lambda: not any(map(alive, first)))

    assert statuses(served, "bot-key") == {200}
    configure(BASE + unruly("u"))
    served.process.send_signal(signal.SIGHUP)
    eventually(lambda: served.output.count("Reloaded the config") == 2)
    assert statuses(served, "bot-key") == {401}

    configure(BASE + RATE + unruly("u"))
    assert "agents.bot.rate cannot go with" in served.change("reload", KEY).json()["error"]["message"]

    # The file is unusable now, and the first config had the key: the replacement may take neither.
    doomed, survivor = servers(served)
    [worker] = [it for it in psutil.Process(doomed).parents() if it.ppid() == served.process.pid]
    worker.kill()
    eventually(lambda: not alive(doomed))
    assert survivor in servers(served)
    eventually(lambda: len(servers(served)) == 2 or time.sleep(0.3))
    assert statuses(served, "bot-key") == {401}
    assert len(re.findall(r"Replacing worker \d in 0.1 s", served.output)) == 1

    everyone = family(served)
    with ThreadPoolExecutor() as threads:
        held = threads.submit(served.call, "u_hold", {"started": "held"}, KEY)
        eventually(Path("held").exists)
        served.process.terminate()
        eventually(lambda: served.output.count("Stopping once") == 2)
        Path("release").touch()
        assert not held.result()["result"].get("isError")
    assert served.process.wait(10) == 0
    eventually(lambda: not any(map(alive, everyone)))
    for said_once in ("Workers: 2", "With no redis_url"):
        assert served.output.count(said_once) == 1
    assert served.output.count("Reloaded the config") == 2


def test_a_saved_file_reaches_all_with_the_store_locked_and_nothing_outlives_the_parent(serve, configure):
    single = BASE.replace("workers = 2", "")
    served = serve(single + BOT + unruly("u"), "--workers", "2", "--reload")
    assert statuses(served, "bot-key") == {200}
    with closing(sqlite3.connect(".regleta/regleta.db")) as store:
        store.execute("BEGIN IMMEDIATE")
        configure(single + unruly("u"))
        eventually(lambda: served.output.count("Reloaded the config") == 2)
    assert statuses(served, "bot-key") == {401}

    everyone = family(served)
    os.kill(served.process.pid, signal.SIGKILL)
    eventually(lambda: not any(map(alive, everyone)), 12)


def test_a_frozen_worker_is_replaced_and_one_that_waits_for_a_call_is_not(serve, install):
    install("heavy", heavy.PLUGIN)
    impatient = "from regleta.cli import main; from regleta.features.cluster import workers as it; "
    impatient += "it.FROZEN_AFTER = 2; main()"
    served = serve('plugins = ["heavy"]\nworkers = 2', command=[REGLETA[0], "-c", impatient])
    workers = [it for it in psutil.Process(served.process.pid).children() if it.net_connections()]
    assert len(workers) == 2
    served.call("heavy_answer")
    # The client keeps its connection, and so its worker.
    workers.sort(key=lambda it: any(each.raddr for each in it.net_connections()))
    idle, busy = workers
    idle.suspend()
    assert "result" in served.call("heavy_block", {"seconds": 2.5})
    eventually(lambda: not alive(idle.pid))
    assert alive(busy.pid)
    with pytest.raises(httpx2.TransportError):
        served.call("heavy_freeze", {"seconds": 600})
    eventually(lambda: len(set(re.findall(r"Replacing worker (\d) .* frozen for 2 s", served.output))) == 2)


def test_workers_that_cannot_start_fail_the_start_once(configure, regleta):
    configure('plugins = []\nworkers = 2\nallowed_hosts = ["mcp.example.com"]')
    failed = regleta("serve", "--port", "0")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert re.fullmatch(r"Error: Nobody could use this gateway.*\n", failed.stderr)


def test_serve_and_check_refuse_what_stdio_ignores(configure, regleta):
    configure(BASE + "legacy_sessions = true\n")
    for refused in (regleta("serve", "--port", "0"), regleta("check")):
        assert refused.returncode == 1
        assert "legacy_sessions cannot go with workers = 2" in refused.stderr
    assert regleta("serve", "--stdio", "--agent", "admin", input="").returncode == 0


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (REDIS + "legacy_sessions = true", "legacy_sessions cannot go with redis_url"),
        (BASE + RATE, "agents.bot.rate cannot go with workers = 2 and no redis_url"),
        (BASE + REDIS + ISOLATED, 'mounts.u.isolation = "agent" cannot go with workers = 2'),
    ],
)
def test_a_setting_that_cannot_work_is_refused(configure, config, why):
    configure(config)
    with pytest.raises(ConfigError, match=why):
        check_scaling(load_settings())


@pytest.mark.parametrize(
    ("config", "warned"),
    [
        ("legacy_sessions = true\n" + RATE + ISOLATED, ""),
        (BASE + REDIS + RATE + unruly("u", more="max_concurrency = 1"), ""),
        (BASE + REDIS + ISOLATED + "enabled = false", ""),
        (REDIS + ISOLATED, ".*route by Authorization."),
        (BASE + REDIS + 'mounts.t = { plugin = "template", max_concurrency = 3 }', ".*up to 6 calls.*"),
    ],
)
def test_a_setting_that_works_differently_gets_a_warning(configure, config, warned):
    configure(config)
    check_scaling(load_settings())
    assert re.fullmatch(warned, " ".join(scaling_warnings(load_settings())))
