"""What is written to a child process, on both event loops."""

import asyncio
import sys
from pathlib import Path

import anyio
import pytest

from regleta.settings import MountConfig
from regleta.upstream.stdin import StreamInput
from regleta.upstream.stdio import OutputTail, open_stdio
from regleta.upstream.transport import TransportError, notification
from tests.gateway.upstream.test_http_clients import anyio_backend  # noqa: F401


def serving(script, on_notification=None):
    config = MountConfig(command=sys.executable, args=["-S", "-c", script])
    return open_stdio(config, Path.cwd(), OutputTail([]), on_notification)


async def test_a_server_gets_all_that_was_sent_before_it_was_stopped():
    sent = [{"n": 1}, {"n": "x" * 2**20}, {"n": 3}]
    script = "import sys, json; open('got', 'w').write(str([json.loads(it)['params'] for it in sys.stdin]))"
    async with serving(script) as server:
        for params in sent:
            await server.send(notification("a", params))
    assert Path("got").read_text() == str(sent)


async def test_a_call_to_a_server_that_has_closed_its_input_fails(monkeypatch):
    monkeypatch.setattr("regleta.upstream.stdio._EXIT_CODE_WAIT", 0)
    script = """
import os, time
os.close(0)
print('{"method": "closed"}', flush=True)
while not os.path.exists("leave"):
    time.sleep(0.01)
"""
    closed = asyncio.Event()
    async with asyncio.timeout(20), serving(script, lambda _: closed.set()) as server:
        await closed.wait()
        with pytest.raises(TransportError, match="closed its input"):
            await anext(server.exchange({"jsonrpc": "2.0", "id": 1, "method": "tools/call"}, {}, "a"))
        Path("leave").touch()


async def test_a_stream_gets_a_turns_messages_at_once_until_it_breaks():
    ours, theirs = anyio.create_memory_object_stream()
    with ours, theirs:
        stdin = StreamInput(ours)
        pumping = asyncio.create_task(stdin.pump())
        stdin.write(b"a")
        stdin.write(b"b")
        assert (stdin.unsent(), await theirs.receive(), stdin.unsent()) == (2, b"ab", 0)
        theirs.close()
        stdin.write(b"c")
        await pumping
    assert stdin.broken.is_set()
