"""Each rule of the contract, with a plugin that breaks it."""

import asyncio
import importlib
import os
import threading
from collections.abc import Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Annotated

import pytest
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel, WithJsonSchema

from regleta import RegletaError
from regleta.testing import check_plugin

READS = ToolAnnotations(read_only_hint=True)


def breaches(plugin, **options):
    with pytest.raises(AssertionError, match="breaks the contract") as raised:
        check_plugin(plugin, **options)
    return str(raised.value).split("\n- ")[1:]


def living(start=None, stop=None):
    """A server that awaits `start()` before its lifespan's yield, and `stop()` after it."""

    @asynccontextmanager
    async def lifespan(server):
        if start:
            await start()
        yield
        if stop:
            await stop()

    return MCPServer("notes", lifespan=lifespan, log_level=None)


@pytest.fixture
def release():
    """An event for threads to block on until the test is over."""
    event = threading.Event()
    yield event
    event.set()


class Tree(BaseModel):
    children: list["Tree"] = []


async def test_a_sound_plugin_passes_even_inside_an_event_loop():
    stages = []

    async def work():
        stages.append(await asyncio.to_thread(threading.get_ident))

    server = living(work, work)

    @server.tool(annotations=ToolAnnotations(destructive_hint=False))
    def plant(tree: Tree) -> Tree:
        """Recursive references are valid."""

    check_plugin(server)
    assert len(stages) == 2


def test_every_faulty_definition_is_listed():
    server = living()

    def fine() -> str:
        """Described."""

    def wrong_type(a: Annotated[int, WithJsonSchema({"type": "whole"})]): ...
    def wrong_output() -> Annotated[int, WithJsonSchema({"minimum": "one"})]: ...

    for function in wrong_type, wrong_output:
        server.add_tool(function, description="Described.", annotations=READS)
    server.add_tool(fine, "dangling", annotations=READS)
    server._tool_manager.get_tool("dangling").parameters["properties"]["a"] = {"$ref": "#/$defs/Gone"}
    server.add_tool(fine, "repaired", annotations=READS)
    server._tool_manager.get_tool("repaired").parameters["properties"]["a"] = {"type": "int"}
    server.add_tool(lambda: "", "silent", annotations=READS)
    server.add_tool(fine, "bare")
    server.add_tool(fine, "titled", annotations=ToolAnnotations(title="Only a title"))
    for name in "a.b", "x" * 44, "y" * 45:
        server.add_tool(fine, name, annotations=READS)
    server.resource("notes://all", name="all")(lambda: "")
    server.resource("notes://{id}", name="one")(lambda id: "")
    server.prompt("mute")(lambda: "")
    server.prompt("sum up")(fine)
    expected = [
        "tool 'wrong_type' has an invalid input schema (at $.properties.a.type",
        "tool 'wrong_output' has an invalid output schema (at $.properties.result.minimum",
        "tool 'dangling' has an invalid input schema (the reference '/$defs/Gone'",
        "tool 'repaired' has an invalid input schema (at $.properties.a.type",
        "tool 'silent' has no description",
        "tool 'bare' has no annotations",
        "tool 'titled' has no annotations",
        "tool 'a.b' would be renamed 'notes_a_b_",
        "at most 44 ASCII letters",
        "prompt 'mute' has no description",
        "prompt 'sum up' would be renamed",
        "resource 'notes://all' has no description",
        "resource template 'notes://{id}' has no description",
    ]
    for breach, part in zip(breaches(server), expected, strict=True):
        assert part in breach


def test_settings_with_no_schema():
    class Settings(BaseModel):
        callback: Callable[[], None] = print

    (breach,) = breaches(SimpleNamespace(regleta_settings=lambda: Settings))
    assert "The settings have no valid JSON Schema" in breach


async def fail():
    raise ConnectionError("no database")


async def wait():
    await asyncio.Event().wait()


def spawning(work):
    async def start():
        tasks.append(asyncio.create_task(work()))

    tasks = []
    return start


async def forget_a_failure():
    asyncio.create_task(fail())  # noqa: RUF006


@pytest.mark.parametrize(
    ("plugin", "options", "part"),
    [
        ("absent", {}, "No plugin named 'absent' is installed"),
        (living(), {"settings": {"a": 1}}, "takes none"),
        (
            living(start=fail),
            {},
            "did not start. Fix the cause, or pass other settings: ConnectionError: no",
        ),
        (SimpleNamespace(regleta_health=lambda: fail), {}, "Its health check failed"),
        (living(start=wait), {"timeout": 0.1}, "did not start within 0.1 s"),
        (living(stop=fail), {}, "raised as it stopped"),
        (living(stop=wait), {"timeout": 1}, "did not stop within 1 s"),
        (living(start=spawning(wait)), {}, "left the task 'wait' running"),
        (living(start=forget_a_failure), {}, "background task failed unseen"),
    ],
)
def test_an_unclean_start_or_stop(plugin, options, part):
    (breach,) = breaches(plugin, **options)
    assert part in breach


def test_a_lifespan_that_blocks_the_event_loop(release):
    async def block():
        release.wait()

    (breach,) = breaches(living(start=block), timeout=0.3)
    assert "It hung while starting" in breach


def test_a_thread_left_running(release):
    async def start():
        threading.Thread(target=release.wait, name="poller").start()

    (breach,) = breaches(living(start))
    assert "left the thread 'poller' running" in breach


def test_stdout_is_watched_as_a_stream_and_as_a_descriptor_and_given_back(capfd):
    async def start():
        print("hola")

    async def stop():
        os.write(1, b"adios")

    assert breaches(living(start, stop)) == [
        "It wrote 'hola\\nadios' to stdout. Use logging, or write to sys.stderr."
    ]
    os.write(1, b"mine")
    assert capfd.readouterr().out == "mine"


def test_a_print_at_import_is_found_whether_or_not_the_module_is_imported_already(install):
    install("loud", "print('loading')\ndef regleta_health(): ...")
    found = [breaches("loud"), breaches("loud"), breaches(importlib.import_module("regleta_loud"))]
    assert found == [["It wrote 'loading\\n' to stdout. Use logging, or write to sys.stderr."]] * 3


def test_a_wrong_mount_name_is_the_tests_mistake():
    with pytest.raises(RegletaError, match="lower-case letters"):
        check_plugin(living(), name="My Notes")
