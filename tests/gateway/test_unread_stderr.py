"""The gateway serves, and stops, whether or not its stderr is read."""

import os
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import pytest

from tests.support.processes import MARKING_ITS_EXIT, exits_within

LOUD = """
import logging
from mcp.server.mcpserver import MCPServer

def regleta_server():
    server = MCPServer("loud", log_level=None)

    @server.tool()
    async def talk(lines: int) -> str:
        for number in range(0, lines, 2):
            logging.getLogger("loud").warning("line %d %s", number, "x" * 4000)
            print("line", number + 1, "x" * 4000)
        return "done"

    return server
"""


@pytest.fixture
def full_pipe():
    """Full from the start, so that what is dropped does not depend on when the writing thread runs."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    with os.fdopen(reading, encoding="utf-8") as reader, os.fdopen(writing, "wb") as writer:
        yield reader, writer


@pytest.fixture
def loud(install, configure, full_pipe):
    install("loud", LOUD)
    configure('plugins = ["loud"]')

    @contextmanager
    def having_written(lines):
        unread, stderr = full_pipe
        pipes = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
        with subprocess.Popen([*MARKING_ITS_EXIT, "serve", "--port", "0"], **pipes) as process:
            stderr.close()
            try:
                url = re.search(r"http://\S+/mcp", process.stdout.readline())[0]
                params = {"name": "talk", "arguments": {"lines": lines}}
                call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                assert "done" in httpx2.post(url, json=call, timeout=20, trust_env=False).text
                yield process, unread
            finally:
                process.kill()

    return having_written


def test_each_line_is_written_by_the_exit_or_counted_as_dropped(loud):
    with loud(2000) as (process, stderr):
        process.terminate()
        log = stderr.read()
        process.wait(20)
    kept = list(map(int, re.findall(r"line (\d+) x{4000}$", log, re.MULTILINE)))
    dropped = sum(map(int, re.findall(r"(\d+) lines of this log were dropped", log)))
    assert kept == list(range(len(kept)))
    assert 1000 < len(kept) < 1200
    # The line that announces the stop may be among the dropped.
    assert (len(kept) + dropped + ("Stopping" in log), process.returncode) == (2001, 0)


def test_sigterm_stops_it_though_nobody_ever_reads(loud):
    with loud(100) as (process, _):
        process.terminate()
        assert exits_within(process, 9) == 0
