import asyncio
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest
from mcp import Client

from regleta.app.gateway import Gateway, in_memory_server
from regleta.errors import ConfigError
from regleta.features.code_mode import Limits, tool
from regleta.masking import Secrets
from regleta.settings import load_settings

pytestmark = pytest.mark.anyio

RUN = "regleta_run_code"
CONFIG = """
plugins = ["probe", "till"]
approval_wait = 0
[agents.anonymous]
allow = ["*"]
discovery = "code"
"""
PAY = 'await call("till_pay", {"amount": 1})\n'


@pytest.fixture(autouse=True)
def installed(probe, paid):
    pass


@pytest.fixture
def limit(monkeypatch):
    return lambda **it: monkeypatch.setattr(tool, "CodeMode", partial(tool.CodeMode, limits=Limits(**it)))


async def answer(client, code):
    result = await client.call_tool(RUN, {"code": code})
    assert not result.is_error, result.content[0].text
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def value(client, code):
    return (await answer(client, code))["result"]


async def problem(client, code):
    result = await client.call_tool(RUN, {"code": code})
    assert result.is_error, code
    return result.content[0].text


async def until(condition):
    with anyio.fail_after(10):
        while not condition():
            await asyncio.sleep(0.01)


def holds(name, text):
    return lambda: Path(name).exists() and Path(name).read_text() == text


def waiting(marker):
    return f'call("probe_wait", {{"seconds": 60, "marker": "{marker}"}})'


def workers():
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, name, state, parent = stat.read_text().split()[:4]
        except OSError:
            continue
        if (name, parent) == ("(monty)", str(os.getpid())) and state != "Z":
            found.append(int(pid))
    return found


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_script_calls_tools_and_each_call_is_audited(connect, in_store, mode):
    code = """import asyncio
found = await asyncio.gather(*[call("probe_echo", {"value": n}) for n in (1, 2)])
print("got", len(found))
sum(it["value"] for it in found)"""
    async with connect(CONFIG, mode=mode) as client:
        names = {it.name for it in (await client.list_tools()).tools}
        assert names == {"regleta_search_tools", "regleta_call_tool", RUN}
        assert await answer(client, code) == {"result": 3, "output": "got 2\n"}
    rows = in_store("select name, outcome from regleta_audit order by name")
    assert rows == [("probe_echo", "ok"), ("probe_echo", "ok"), (RUN, "ok")]


async def test_an_agent_that_only_searches_has_no_scripts(connect):
    async with connect(CONFIG + '[agents.other]\nallow = ["*"]\ndiscovery = "search"', "other") as client:
        assert RUN not in {it.name for it in (await client.list_tools()).tools}


async def test_every_value_gives_json_or_a_clear_error(connect):
    imports = "import datetime as d, decimal, collections, dataclasses\n"
    values = {
        "({3, 1, 2}, b'hi', decimal.Decimal('1.10'))": [[1, 2, 3], "aGk=", "1.10"],
        "{d.date(2026, 1, 2): d.timedelta(hours=1), None: 2**70}": {"2026-01-02": 3600, "null": 2**70},
        "[float('nan'), -float('inf')]": ["nan", "-inf"],
        "collections.Counter('aab'), collections.deque([1])": [{"a": 2, "b": 1}, [1]],
        "@dataclasses.dataclass\nclass A:\n  x: int\nA(1)": {"x": 1},
        "x = [1]\nx.append(x)\nx": [1, "[...]"],
        "list(range(5000))": list(range(5000)),
        "x = 1": None,
    }
    errors = {
        "10**5000": "over 4,000 digits",
        "{1: 0, '1': 0}": "two keys",
        "{(1, 2): 0}": "a key that is not",
        "1j": "type complex",
        "x = []\nfor _ in range(99): x = [x]\nx": "nested more than",
        "x = ['a' * 999]\nfor _ in range(40): x = [x, x]\nx": "over 1,000,000 bytes",
        "'a' * 2_000_000": "over 1,000,000 bytes",
        "await call('probe_echo', {'value': 1j})": "line 2: ValueError: The dict of arguments has",
        "await call('probe_echo', [1])": "a dict of its arguments",
    }
    async with connect(CONFIG) as client:
        for code, expected in values.items():
            assert await value(client, imports + code) == expected
        for code, expected in errors.items():
            assert expected in await problem(client, imports + code)


async def test_after_any_limit_or_refusal_the_next_script_runs(connect, limit):
    limit(cpu_seconds=0.1, calls=3, output_bytes=100, code_characters=500)
    errors = {
        "while True: pass": "over 0.1 s of CPU",
        "[0] * 10**9": "over 256 MB",
        "def f(): f()\nf()": "RecursionError",
        "import time\ntime.sleep(1000)": "TimeoutError",
        "while True: await call('probe_echo')": "at most 3 calls",
        "print('x' * 101)": "at most 100 bytes",
        "1" * 501: "over 500 characters",
        " ": "takes only `code`",
        "1\nx = (": "line 2: SyntaxError",
        "open('regleta.toml').read()": "PermissionError",
        "import os\nos.getenv('PATH')": "not supported",
        "import socket": "No module named",
        "kept": "NameError",
        f"await call('{RUN}', {{'code': '1'}})": "cannot start another script",
        f"await call('regleta_call_tool', {{'name': '{RUN}', 'arguments': {{'code': '1'}}}})": "cannot start",
    }
    async with connect(CONFIG) as client:
        for code, expected in errors.items():
            assert expected in await problem(client, code)
            assert await value(client, "kept = 2\nkept") == 2


async def test_an_error_gives_the_line_the_calls_and_the_output(connect):
    caught = "try:\n  await call('probe_refuse')\nexcept RuntimeError as error:\n  print(error)\n"
    async with connect(CONFIG) as client:
        assert (await problem(client, f"{PAY}{caught}await call('nothing')")).splitlines() == [
            "The script failed at line 6: RuntimeError: Unknown tool 'nothing'.",
            "    await call('nothing')",
            "Its calls, which are not undone:",
            "1. till_pay: ok",
            "2. probe_refuse: error (Refused on purpose.)",
            "3. nothing: error (Unknown tool 'nothing'.)",
            "Its output:",
            "Refused on purpose.",
        ]
        many = await problem(client, "for _ in range(45): await call('probe_echo')\n1 / 0")
        assert "20. probe_echo: ok\nThen 5 of probe_echo: ok\n26. " in many


async def test_a_call_that_is_not_awaited_is_not_lost_in_silence(connect, paid):
    async with connect(CONFIG) as client:
        assert "never awaited a call of till_pay" in await problem(client, PAY.removeprefix("await ") + "1")
        assert "never awaited" in await problem(client, f"async def main():\n  {PAY}main()")
        assert paid() == []
        assert "no last expression" in (await answer(client, "result = await call('probe_echo')"))["warning"]
        start = "import asyncio\ntask = asyncio.create_task({})\nawait asyncio.sleep(0.05)"
        left = await answer(client, start.format(waiting("left")))
        assert "probe_wait: cancelled" in left["warning"]
        failed = await answer(client, start.format("call('probe_refuse')"))
        assert "1. probe_refuse: " in failed["warning"]


async def test_calls_end_with_their_script(connect, limit):
    limit(wall_seconds=1)
    async with connect(CONFIG) as client:
        running = asyncio.create_task(client.call_tool(RUN, {"code": f"await {waiting('a')}"}))
        await until(holds("a", "started"))
        running.cancel()
        await until(holds("a", "cancelled"))
        fails = "import asyncio\nasync def f():\n  await asyncio.sleep(0.1)\n  1 / 0\n"
        text = await problem(client, f"{fails}await asyncio.gather({waiting('b')}, f())")
        assert "line 4" in text
        assert "1. probe_wait: cancelled" in text
        await until(holds("b", "cancelled"))
        text = await problem(client, f"1\nawait {waiting('c')}")
        assert "stopped at line 2: it took over 1 s" in text
        assert "1. probe_wait: cancelled" in text


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
async def test_a_worker_has_no_environment_may_be_killed_and_ends_with_the_gateway(connect):
    async with connect(CONFIG) as client:
        running = asyncio.create_task(problem(client, f"{PAY}while True: pass"))
        await until(holds("paid", "1\n"))
        (worker,) = workers()
        assert await anyio.Path(f"/proc/{worker}/environ").read_bytes() == b""
        os.kill(worker, signal.SIGKILL)
        assert "worker process ended unexpectedly" in await running
        assert await value(client, "1") == 1
    assert workers() == []


async def test_one_callers_scripts_leave_room_for_anothers_and_a_stop_reports_them(configure, limit):
    limit(scripts_at_once=2, scripts_per_caller=1, waiting_per_caller=1)
    configure(CONFIG + '[agents.other]\ndiscovery = "code"')
    async with Gateway(load_settings(), Secrets(())) as gateway:
        await gateway.start()
        first, other = (Client(in_memory_server(gateway, it)) for it in ("anonymous", "other"))
        async with first, other:
            held = [asyncio.create_task(problem(first, f"await {waiting('a')}")) for _ in range(3)]
            done, held = await asyncio.wait(held, return_when=asyncio.FIRST_COMPLETED)
            assert "already wait" in done.pop().result()
            await until(holds("a", "started"))
            assert await value(other, "1") == 1
            gateway.begin_closing(0, 5)
            assert any("1. probe_wait: cancelled" in it for it in await asyncio.gather(*held))


@pytest.mark.parametrize(
    ("rule", "expected", "payments"),
    [
        ('deny = ["*"]', "Unknown tool", []),
        ("read_only = true", "Unknown tool", []),
        ('approve = ["*"]', "1. till_pay: pending", []),
        ('rate = "2/hour"', "2. till_pay: limited", [1]),
        ('arguments = { till_pay = { note = ["ok"] } }', "1. till_pay: denied", []),
    ],
)
async def test_the_callers_rules_hold_for_each_call(connect, paid, rule, expected, payments):
    async with connect(CONFIG + rule) as client:
        listed = {it.name: it for it in (await client.list_tools()).tools}
        assert listed[RUN].annotations.read_only_hint == rule.startswith("read_only")
        assert expected in await problem(client, PAY * 2)
    assert paid() == payments


@pytest.mark.parametrize("pattern", [RUN, "Regleta_*", "regleta_runcode"])
async def test_deny_takes_scripts_away(connect, pattern):
    async with connect(CONFIG + f'deny = ["{pattern}"]') as client:
        assert RUN not in {it.name for it in (await client.list_tools()).tools}
        passed_on = await client.call_tool("regleta_call_tool", {"name": RUN, "arguments": {"code": PAY}})
        assert "Unknown tool" in passed_on.content[0].text


async def test_approve_holds_a_whole_script(connect, paid, in_store):
    async with connect(CONFIG + f'approve = ["{RUN}"]') as client:
        await problem(client, PAY)
    assert paid() == []
    assert in_store("select name, outcome from regleta_audit") == [(RUN, "pending")]


async def test_an_approvals_wait_is_added_to_the_time_limit(connect, limit):
    limit(wall_seconds=0.5)
    async with connect(CONFIG + 'approve = ["till"]\napproval_wait = 0.6') as client:
        await value(client, "1")
        assert "1. till_pay: pending" in await problem(client, PAY)


async def test_the_answer_meets_the_strictest_guards_of_the_mounts_called(configure):
    guarded = '[mounts.hr]\nplugin = "probe"\nredact = ["emails"]\nmax_result = "1KB"\n'
    address, echo = "'ana@' + 'example.com'", "await call('hr_echo', {'value': 'x' * 3000})"
    configure(CONFIG + guarded)
    async with Gateway(load_settings(), Secrets(())) as gateway:
        await gateway.start()
        async with Client(in_memory_server(gateway, "anonymous")) as client:
            assert await value(client, f"{address}, 'x' * 3000") == ["ana@example.com", "x" * 3000]
            assert await answer(client, f"print({address})\nlen(({echo})['value']), {address}") == {
                "result": [3000, "[redacted: emails]"],
                "output": "[redacted: emails]\n",
            }
            assert "ana@example" not in await problem(client, f"{echo}\nraise ValueError({address})")
            found = await client.call_tool("regleta_search_tools", {"query": "hr_numbers", "limit": 1})
            assert "outputSchema" in found.structured_content["tools"][0]
            long = await client.call_tool(RUN, {"code": echo})
            assert sum(len(it.text) for it in long.content) <= 1024
            read = {"id": long.meta["regleta/result"]["id"], "part": 2}
            assert not (await client.call_tool("regleta_read_result", read)).is_error
            configure(CONFIG + 'deny = ["hr_echo"]\n' + guarded)
            await gateway.reloader.reload()
            assert "Stricter rules" in (await client.call_tool("regleta_read_result", read)).content[0].text


async def test_a_missing_extra_says_how_to_install_it(configure, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    configure(CONFIG)
    async with Gateway(load_settings(), Secrets(())) as gateway:
        with pytest.raises(ConfigError, match=r"regleta\[code\]"):
            gateway.features.check_extras()
        await gateway.start()
        async with Client(in_memory_server(gateway, "anonymous")) as client:
            assert "regleta[code]" in await problem(client, "1")
