"""What every plugin owes the gateway and its agents, as one check: start it, inspect it, stop it."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib.metadata import entry_points
from io import StringIO
from pathlib import Path
from types import ModuleType
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic import BaseModel
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from regleta import naming
from regleta.app.gateway import Gateway
from regleta.catalogue import Entry, Section
from regleta.errors import quoted, reason
from regleta.mounts.base import STOP_GRACE, Mount
from regleta.mounts.listing import Definition, Kind
from regleta.mounts.loading import GROUP
from regleta.testing.serving import build_gateway, mount_name

_STDOUT = 1

# For a task or thread that has been told to end, and has yet to.
_LINGER = 1
# Loading includes the gateway's own imports, which a short `timeout` is not meant for.
_SHORTEST_LOAD = 30


def check_plugin(
    plugin: object, settings: Mapping[str, Any] | None = None, *, name: str | None = None, timeout: float = 30
) -> None:
    """Start and stop the plugin in a gateway, and raise an `AssertionError` that lists every breach.

    `plugin` is an installed plugin's name, a module of hooks or an `MCPServer`. It is mounted as `name`,
    and has `timeout` seconds to start. No tool is called.
    """
    __tracebackhide__ = True
    name = name or mount_name(plugin)
    at_import = _printed_by_past_import(plugin, timeout)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data_dir, _captured_stdout() as written:
        build = partial(build_gateway, {name: (plugin, settings)}, Path(data_dir))
        breaches = _TestRun(build, timeout).breaches()
    if printed := at_import + written.getvalue():
        breaches.append(f"It wrote {quoted(printed)} to stdout. Use logging, or write to sys.stderr.")
    if breaches:
        raise AssertionError("\n- ".join([f"The plugin {name!r} breaks the contract:", *breaches]))


class _TestRun:
    """Starts and stops a plugin once, and notes each breach on the way.

    It runs in a thread with its own event loop: the caller may be in one, and the plugin may block this.
    """

    def __init__(self, build: Callable[[], Gateway], timeout: float) -> None:
        self._build = build
        self._timeout = timeout
        self._grace = min(timeout, STOP_GRACE)
        self._breaches: list[str] = []
        self._stage = "loading"
        self._deadline = time.monotonic() + max(timeout, _SHORTEST_LOAD)
        self._finished = threading.Event()
        self._error: BaseException | None = None

    def breaches(self) -> list[str]:
        before = set(threading.enumerate())
        runner = threading.Thread(target=self._run, daemon=True)
        runner.start()
        while not self._finished.wait(0.05):
            if time.monotonic() > self._deadline + _LINGER:
                hung = f"It hung while {self._stage}. Move blocking work to asyncio.to_thread, and bound it."
                return [*self._breaches, hung]
        if self._error:
            raise self._error
        runner.join(_LINGER)
        give_up = time.monotonic() + _LINGER
        for thread in sorted(set(threading.enumerate()) - before - {runner}, key=lambda it: it.name):
            while _is_at_work(thread) and time.monotonic() < give_up:
                thread.join(0.02)
            if _is_at_work(thread):
                self._breaches.append(
                    f"It left the thread {thread.name!r} running. End and join it after the lifespan's yield."
                )
        return self._breaches

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            try:
                runner.run(self._start_and_stop())
            except BaseException as error:
                self._error = error
            finally:
                # Before the runner closes, which waits for whatever the plugin has left behind.
                self._finished.set()

    def _begin(self, stage: str, seconds: float) -> None:
        self._deadline, self._stage = time.monotonic() + seconds, stage

    async def _start_and_stop(self) -> None:
        asyncio.get_running_loop().set_exception_handler(self._note_unhandled)
        async with self._build() as gateway:
            (mount,) = gateway.mounts.values()
            self._begin("starting", self._timeout)
            await gateway.start(wait=self._timeout)
            self._begin("being inspected", float("inf"))
            self._inspect(gateway, mount)
            self._begin("stopping", self._grace + _LINGER)
            await self._stop(mount)
            self._begin("stopping", self._timeout + STOP_GRACE)
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            _, running = await asyncio.wait(tasks, timeout=_LINGER)
            self._breaches += sorted(
                f"It left the task {getattr(task.get_coro(), '__qualname__', task.get_name())!r} running. "
                "Cancel and await it after the lifespan's yield."
                for task in running
            )

    def _inspect(self, gateway: Gateway, mount: Mount) -> None:
        if mount.state == "starting":
            self._breaches.append(
                f"It did not start within {self._timeout:g} s. Bound what its hooks and lifespan wait for."
            )
        elif error := gateway.reports()[0].error:
            self._breaches.append(f"It did not start. Fix the cause, or pass other settings: {error}")
        if model := gateway.plugins.load(mount.config.plugin or "").settings_model:
            self._breaches += _settings_breaches(model)
        if section := gateway.catalogue.sections.get(mount.name):
            self._breaches += _definition_breaches(section)

    async def _stop(self, mount: Mount) -> None:
        started, known, began = mount.state != "starting", mount.last_error, time.monotonic()
        await mount.stop(self._grace)
        if started and time.monotonic() - began >= self._grace * 0.95:  # A timer may fire a little early.
            self._breaches.append(
                f"It did not stop within {self._grace:g} s. Bound what its lifespan waits for after yield."
            )
        elif mount.last_error and mount.last_error is not known:
            self._breaches.append(
                f"It raised as it stopped. Fix what follows the lifespan's yield: {mount.last_error.message}"
            )

    def _note_unhandled(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        cause = reason(context["exception"]) if "exception" in context else context["message"]
        self._breaches.append(f"A background task failed unseen. Await it, or catch the error: {cause}")


def _is_at_work(thread: threading.Thread) -> bool:
    """anyio keeps a thread waiting for its next job, which is no fault of the plugin's."""
    if (frame := sys._current_frames().get(thread.ident or 0)) is None:
        return False
    stack = traceback.walk_stack(frame)
    packages = {each.f_globals.get("__name__", "").partition(".")[0] for each, _ in stack}
    return packages != {"anyio", "queue", "threading"}


def _settings_breaches(model: type[BaseModel]) -> Iterator[str]:
    try:
        problem = _schema_problem(model.model_json_schema())
    except Exception as error:
        problem = reason(error)
    if problem:
        yield (
            f"The settings have no valid JSON Schema ({problem}). "
            f"Give each field of {model.__name__} a type that a TOML file can hold."
        )


def _definition_breaches(section: Section) -> Iterator[str]:
    for it in section.mount.listing.left_out:
        found = list(_schema_breaches(section.mount.listing.originals.get(it.name, {})))
        for breach in found or [f"is left out. {it.reason}"]:
            yield f"The {it.kind} {it.name!r} {breach}"
    for kind, entries in section.entries.items():
        for entry in entries:
            yield from (f"The {kind.noun} {entry.own_name!r} {breach}" for breach in _entry_breaches(entry))


def _entry_breaches(entry: Entry) -> Iterator[str]:
    if not entry.definition.get("description", "").strip():
        yield "has no description. Give its function a docstring, or pass description=."
    if not entry.kind.is_uri and entry.name != entry.full_name:
        room = entry.section.max_name_length - len(naming.full_name(entry.mount, ""))
        yield (
            f"would be renamed {entry.name!r}. "
            f"Name it with at most {room} ASCII letters, digits, underscores and hyphens."
        )
    if entry.kind is not Kind.TOOL:
        return
    if not entry.definition.get("annotations", {}).keys() & {"readOnlyHint", "destructiveHint"}:
        yield (
            "has no annotations that say whether it changes anything. Pass "
            "annotations=ToolAnnotations(read_only_hint=True), or set destructive_hint if it writes."
        )
    yield from _schema_breaches(entry.section.mount.listing.originals.get(entry.own_name, entry.definition))


def _schema_breaches(tool: Definition) -> Iterator[str]:
    for side, source in (("input", "parameters"), ("output", "return type")):
        if problem := _schema_problem(tool.get(f"{side}Schema", {})):
            yield f"has an invalid {side} schema ({problem}). Fix the annotations of its {source}."


def _schema_problem(schema: dict[str, Any]) -> str | None:
    try:
        json.dumps(schema, allow_nan=False)
        validator_for(schema, Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        return f"at {error.json_path}: {error.message}"
    except Unresolvable as error:
        return f"the reference {error.ref!r} leads to nothing in the schema"
    except ValueError as error:
        return reason(error)
    return None


def _follow_references(schema: Resource[Any], resolver: Any) -> None:
    if isinstance(schema.contents, dict) and "$ref" in schema.contents:
        resolver.lookup(schema.contents["$ref"])
    for part in schema.subresources():
        _follow_references(part, resolver.in_subresource(part))


@contextmanager
def _captured_stdout() -> Iterator[StringIO]:
    """A server on stdio has its protocol there. It also holds what went straight to the file descriptor."""
    written = StringIO()
    with tempfile.TemporaryFile() as file:
        _flush()
        original = os.dup(_STDOUT)
        os.dup2(file.fileno(), _STDOUT)
        # It never closes the descriptor, so a log handler that keeps this stream goes on working.
        stream = open(_STDOUT, "w", buffering=1, encoding="utf-8", closefd=False)  # noqa: SIM115
        try:
            with redirect_stdout(stream):
                yield written
        finally:
            stream.flush()
            _flush()
            os.dup2(original, _STDOUT)
            os.close(original)
        file.seek(0)
        written.write(file.read().decode(errors="replace"))


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        stream.flush()


def _printed_by_past_import(plugin: object, timeout: float) -> str:
    """A module that is imported already prints no more, so a new interpreter imports it again."""
    if isinstance(plugin, str):
        modules = (sys.modules.get(claim.module) for claim in entry_points(group=GROUP, name=plugin))
        plugin = next(modules, None)
    if not (isinstance(plugin, ModuleType) and plugin.__spec__ and plugin.__name__ != "__main__"):
        return ""
    with tempfile.TemporaryFile() as file:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-uc", "import sys; __import__(sys.argv[1])", plugin.__name__],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.DEVNULL,
                timeout=timeout,
            )
        file.seek(0)
        return file.read().decode(errors="replace")
