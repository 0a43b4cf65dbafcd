"""Takes a request about a task to the server that has it, in this process or through another."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from mcp import MCPError, types
from mcp.types.version import LATEST_MODERN_VERSION
from pydantic import TypeAdapter

from regleta.calls import Agent, Caller, Person, Result, acting_as
from regleta.errors import TIMED_OUT, CallFailed
from regleta.features.tasks.protocol import GET, Handle, Task, declaring, unknown_task
from regleta.mounts.base import Mount
from regleta.runtime.registry import Registry
from regleta.sdk import Peer


class Processes(Protocol):
    """The gateway's other processes."""

    process: str

    def serve(self, answer: Callable[[Any], Awaitable[Result]]) -> None: ...

    async def ask(self, process: str, request: object) -> Result | None:
        """None if that process has ended."""


class Request(NamedTuple):
    handle: Handle
    agent: Agent
    person: Person | None
    method: str = GET
    responses: dict[str, Any] | None = None
    capabilities: types.ClientCapabilities | None = None

    @property
    def caller(self) -> Caller:
        """With no grants: the request has been authorised where it came in."""
        return Caller(self.agent, person=self.person)


_REQUEST = TypeAdapter(Request)


class Router:
    def __init__(
        self, registry: Registry, others: Processes | None, on_collected: Callable[[Handle], None]
    ) -> None:
        """`on_collected` is told when another process has fetched a task's end from this one."""
        self.process = others.process if others else secrets.token_hex(8)
        self._registry = registry
        self._others = others
        self._on_collected = on_collected
        if others:
            others.serve(self._answer_another)

    def reaches(self, mount: Mount) -> bool:
        """Whether a request about this mount's task would find it, whichever worker it came to."""
        return bool(mount.config.url or self._others) or self._registry.config.settings.workers == 1

    async def get(self, request: Request) -> Task:
        return Task.read(await self.send(request), request.handle.mount)

    async def send(self, request: Request) -> Result:
        handle = request.handle
        if handle.process in (None, self.process):
            return await self._send_here(request)
        if self._others and handle.process:
            sent = _REQUEST.dump_python(request, mode="json", by_alias=True, exclude_none=True)
            if (answer := await self._others.ask(handle.process, sent)) is not None:
                return answer
        # A server that stores its tasks knows them in every process, and after a restart.
        if handle.is_unique:
            try:
                return await self._send_here(request)
            except MCPError as error:
                if error.code != types.INVALID_PARAMS:
                    raise
        why = "has ended" if self._others else "has ended, or cannot be reached without redis_url"
        raise MCPError(types.INVALID_PARAMS, f"The task was in another gateway process, which {why}.")

    async def _answer_another(self, sent: Any) -> Result:
        request = _REQUEST.validate_python(sent)
        answer = await self._send_here(request)
        if request.method == GET and Task.read(answer, request.handle.mount).has_ended:
            self._on_collected(request.handle)
        return answer

    async def _send_here(self, request: Request) -> Result:
        if not request.handle.is_unique:
            answer = await self._ask_mount(request._replace(method=GET, responses=None))
            if answer.get("createdAt") != request.handle.created_at:
                raise unknown_task()
            if request.method == GET:
                return answer
        return await self._ask_mount(request)

    async def _ask_mount(self, request: Request) -> Result:
        name, caller = request.handle.mount, request.caller
        personal = self._registry.personal.get(name)
        mount = personal.listed_to(caller.identity) if personal else self._registry.mounts.get(name)
        if mount is None or not mount.config.enabled:
            raise unknown_task()
        fields: dict[str, Any] = {"taskId": request.handle.own_id}
        if request.responses is not None:
            fields["inputResponses"] = request.responses
        peer, params = declaring(Peer(LATEST_MODERN_VERSION, None, request.capabilities), fields, tasks=True)
        mount.calls += 1
        try:
            async with asyncio.timeout(mount.config.timeout):
                with acting_as(caller):
                    return await mount.request(request.method, params, peer, caller.identity)
        except TimeoutError:
            message = f"The mount {name!r} did not answer within {mount.config.timeout:g} s. Ask again."
            raise CallFailed(message, TIMED_OUT) from None
        finally:
            mount.calls -= 1
