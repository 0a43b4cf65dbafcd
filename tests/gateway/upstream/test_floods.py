"""A server that sends more than can be used costs bounded time and memory."""

import asyncio
import json
import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest

from regleta.settings import MountConfig
from regleta.upstream import transport
from regleta.upstream.duplex import MAX_BACKLOG_BYTES
from regleta.upstream.stdio import OutputTail, open_stdio

REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}


@asynccontextmanager
async def answered_with(on_notification, *lines):
    """The messages of a call to a server that then writes each `(message, times)`."""
    script = (
        "import sys; input(); sys.stdout.write(open('output').read()); sys.stdout.flush(); sys.stdin.read()"
    )
    Path("output").write_text("".join(f"{json.dumps(message)}\n" * times for message, times in lines))
    config = MountConfig(command=sys.executable, args=["-S", "-c", script])
    async with (
        open_stdio(config, Path.cwd(), OutputTail([]), on_notification) as server,
        aclosing(server.exchange(REQUEST, {}, "a")) as messages,
    ):
        yield messages


@pytest.mark.parametrize(
    "flood",
    [{"method": "notifications/anything"}, {"id": 99, "result": {}}, {"not": "JSON-RPC"}],
    ids=["notifications", "answers to nothing", "noise"],
)
async def test_a_flood_is_read_a_few_lines_in_each_turn_of_the_loop(flood, monkeypatch):
    sleep, pauses = asyncio.sleep, []

    async def note_pause(seconds):
        pauses.append(seconds)
        await sleep(0)

    monkeypatch.setattr(transport, "MESSAGES_A_SECOND", 10)
    monkeypatch.setattr(asyncio, "sleep", note_pause)
    async with answered_with(lambda _: None, (flood, 1000), ({"id": 1, "result": {}}, 1)) as messages:
        assert await anext(messages) == {"id": 1, "result": {}}
    # No pause was really taken, so the last is all that the thousand lines were to be spread over.
    assert len(pauses) >= 1000
    assert 50 < max(pauses) < 101


async def test_the_backlog_of_an_unread_call_is_bounded_in_bytes_and_keeps_its_question_and_answer():
    progress = {"method": "notifications/progress", "params": {"progressToken": 1, "message": "x" * 100_000}}
    question, answer = {"id": "q", "method": "elicitation/create"}, {"id": 1, "result": {}}
    all_read = asyncio.Event()
    lines = (progress, 50), (question, 1), (answer, 1), ({"method": "notifications/end"}, 1)
    async with answered_with(lambda it: it["method"].endswith("end") and all_read.set(), *lines) as messages:
        received = [await anext(messages)]
        await all_read.wait()
        while received[-1] != answer:
            received.append(await anext(messages))
    assert received[-2:] == [question, answer]
    assert MAX_BACKLOG_BYTES <= received.count(progress) * 100_000 < MAX_BACKLOG_BYTES + 300_000
