"""A request and its result are freed when it ends, and a process that is out of memory still stops."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import pytest
from mcp import MCPError

from benchmarks.tool_calls import Era, request_body, request_headers
from tests.support import heavy
from tests.support.clients import ERAS, over_stdio
from tests.support.installing import install_plugin
from tests.support.mounting import stdio_mount, when_ready
from tests.support.processes import PROJECT, eventually, serving
from tests.support.requirements import require

SIZE = 300_000
LARGE = {"text": "x" * SIZE}
# Past 50 ms, a call is watched for a hang-up.
ENDINGS = {
    "quick": ("answer", {"size": SIZE}),
    "slow": ("answer", {"size": SIZE, "seconds": 0.06}),
    "in a thread": ("block", {"size": SIZE}),
    "streamed": ("talk", {"size": SIZE}),
    "denied": ("absent", {}),
    "refused": ("refuse", {}),
    "crashed": ("crash", {}),
    "wrong": ("talk", {"unknown": 1}),
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    install_plugin(folder, "heavy", heavy.PLUGIN)
    config = 'plugins = ["heavy"]\n[mounts.hasty]\nplugin = "heavy"\ntimeout = 0.06'
    (folder / "regleta.toml").write_text(config + stdio_mount("external", heavy.__file__))
    with serving(folder, env={"PYTHONPATH": str(PROJECT)}) as served:
        yield when_ready(served)


def left_over(gateway, **options):
    return gateway.call("heavy_garbage", options)["result"]["structuredContent"]["bytes"]


def request_for(gateway, way, name, arguments):
    if way == "openai":
        item = {"type": "function_call", "call_id": "1", "name": name, "arguments": json.dumps(arguments)}
        return gateway.http.build_request("POST", f"{gateway.base}/openai/call", json=item)
    era = Era(way.removesuffix(" through the SDK"))
    headers = request_headers("tools/call", name, era, None)
    if way != era:
        headers["Accept"] += ", text/plain"
    params = {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}
    body = request_body("tools/call", params, era)
    return gateway.http.build_request("POST", gateway.url, content=body, headers=headers)


@pytest.mark.parametrize("way", [*Era, *(f"{era} through the SDK" for era in Era), "openai"])
def test_no_call_needs_the_collector_however_it_ends(gateway, way):
    calls = {
        f"{mount}, {ending}": (f"{mount}_{tool}", arguments)
        for mount in ("heavy", "external")
        for ending, (tool, arguments) in ENDINGS.items()
        # An error from a thread is a cycle inside anyio, and /openai checks arguments in one.
        if (way, ending) != ("openai", "wrong")
    } | {"timed out": ("hasty_answer", {"seconds": 60})}
    # What is imported on first use leaves cycles once.
    gateway.http.send(request_for(gateway, way, "heavy_answer", {}))
    left_over(gateway)
    kept = []
    for case, (name, arguments) in calls.items():
        assert "id" in gateway.http.send(request_for(gateway, way, name, LARGE | arguments)).text
        if left_over(gateway) >= SIZE:
            kept.append(case)
    assert kept == []


@pytest.mark.parametrize("mount", ["heavy", "external"])
def test_a_call_that_is_hung_up_on_needs_no_collector(gateway, mount):
    left_over(gateway)
    request = request_for(gateway, Era.MODERN, f"{mount}_talk", LARGE | {"seconds": 60})
    gateway.http.send(request, stream=True).close()
    eventually(lambda: gateway.items(f"audit?name={mount}_talk&outcome=cancelled"))
    assert left_over(gateway) < SIZE


def test_a_call_whose_caller_hangs_up_as_it_fails_runs_once(gateway):
    """On a busy loop, its outcome is freed while the SDK is still on its way to word it."""
    with ThreadPoolExecutor() as threads:
        threads.submit(gateway.call, "heavy_freeze", {"seconds": 0.03, "turns": 30})
        time.sleep(0.15)
        with suppress(httpx2.ReadTimeout):
            denied = json.loads(request_body("tools/call", {"name": "heavy_once"}, Era.LEGACY))
            gateway.http.post(gateway.url, json=denied, timeout=httpx2.Timeout(60, read=0.01))
    gateway.call("heavy_last")
    eventually(lambda: gateway.items("audit?name=heavy_last"))
    assert len(gateway.items("audit?name=heavy_once")) == 1


def test_the_cycles_of_libraries_are_collected_by_their_bytes(gateway):
    left_over(gateway, then_collect=True)
    for _ in range(4):
        assert gateway.call("heavy_crash_in_thread", {"text": "x" * 9_000_000})["result"]["isError"]
    gateway.call("heavy_answer", {"seconds": 0.1})
    assert left_over(gateway) < 3 * 9_000_000


async def test_on_stdio_too_no_call_needs_the_collector(configure, install):
    install("heavy", heavy.PLUGIN)
    configure('plugins = ["heavy"]')
    async with over_stdio(mode=ERAS[0]) as client:
        await client.call_tool("heavy_garbage", {})
        for tool, arguments in ENDINGS.values():
            with suppress(MCPError):
                await client.call_tool(f"heavy_{tool}", LARGE | arguments)
        assert (await client.call_tool("heavy_garbage", {})).structured_content["bytes"] < SIZE


def test_sigterm_stops_a_gateway_that_is_out_of_memory(serve):
    require(sys.platform == "linux", "it limits another process")
    served = serve("plugins = []")
    process = psutil.Process(served.process.pid)
    # Enough to finish in order, but not for the stack of another thread.
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 3_000_000,) * 2)
    served.process.terminate()
    served.process.wait(15)
    assert "Stopping once the calls in flight have finished." in served.output
