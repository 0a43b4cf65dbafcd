"""A call that waits for a server does not run a tool that comes back as one which policy would refuse."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest

from regleta.app.gateway import Gateway
from regleta.masking import Secrets
from regleta.settings import load_settings
from tests.support.mounting import stdio_mount
from tests.support.processes import PROJECT
from tests.support.task_client import TaskClient

pytestmark = pytest.mark.anyio


async def crash(gateway, pid):
    psutil.Process(pid).kill()
    while gateway.mounts["s"].last_error is None:
        await asyncio.sleep(0.005)


async def restart(gateway, pid):
    restarting = asyncio.create_task(gateway.reloader.restart("s"))
    await asyncio.sleep(0)
    return restarting


@pytest.mark.parametrize("interrupt", [crash, restart])
async def test_a_tool_that_has_lost_its_read_only_mark_is_not_run(configure, interrupt):
    server = stdio_mount("s", "-S", PROJECT / "tests/support/changeable.py")
    configure('plugins = []\nagents.reader = { allow = ["*"], read_only = true }' + server)
    settings = load_settings()

    async def call(tool):
        return (await TaskClient(gateway, "reader").call(tool, {}))["content"][0]["text"]

    async with Gateway(settings, Secrets(settings.secrets()), serving=True) as gateway:
        await gateway.start()
        pid = int(await call("s_pid"))
        Path("changes").write_text(json.dumps({"read": {"annotations": {}}, "pid": {"description": "New."}}))
        restarting = await interrupt(gateway, pid)
        refused, reworded = await asyncio.gather(call("s_read"), call("s_pid"))
        assert "has changed this tool" in refused
        assert (int(reworded) != pid, Path("calls").read_text().split()) == (True, ["pid", "pid"])
        if restarting:
            await restarting
