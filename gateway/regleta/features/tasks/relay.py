"""Gives a caller its server's task under a sealed id, and authorises and guards all that follows.

A caller that cannot take a task gets its result instead: the gateway waits for it, within the call's timeout.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from mcp import MCPError, types

from regleta.calls import Call, Caller, Next, Result, acting_as, tool_error
from regleta.catalogue import Entry, View, with_public_links
from regleta.errors import DENIED, LIMITED, CallFailed, Refused, RegletaError
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.features.tasks.protocol import (
    CANCEL,
    GET,
    Handle,
    Seal,
    Task,
    asks_for_tasks,
    declaring,
    owner_digest,
    unknown_task,
)
from regleta.features.tasks.routing import Processes, Request, Router
from regleta.features.tasks.watching import Watch, Watches
from regleta.mounts.listing import Kind
from regleta.pipeline.access import may_admit_less, rule_digests
from regleta.pipeline.audit import Recorder
from regleta.pipeline.required import RequiredMounts
from regleta.pipeline.steps import START_WAIT, Delivery, Pipeline, delivery_of, valid_result
from regleta.runtime.registry import Registry
from regleta.sdk import TASKS_EXTENSION, Params, Peer
from regleta.store.journal import CannotAudit

_GUARD = (Stage.TRUNCATE, Stage.REDACT, Stage.ERRORS)
_AUDIT = (Stage.AUDIT, Stage.REDACT, Stage.ERRORS)
_SERVERS_OWN_META = (types.SERVER_INFO_META_KEY, "io.modelcontextprotocol/related-task")
_MOST_REMEMBERED = 50_000
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 5
_CANCEL_WAIT = 1


class Tasks(Extension):
    def __init__(
        self,
        registry: Registry,
        pipeline: Pipeline,
        required: RequiredMounts,
        recorder: Recorder,
        state_key: bytes,
        others: Processes | None,
    ) -> None:
        self._registry = registry
        self._pipeline = pipeline
        self._required = required
        self._recorder = recorder
        self._seal = Seal(state_key)
        self._watches = Watches()
        self._router = Router(registry, others, self._watches.collected)
        self._audited: dict[str, None] = {}
        """The labels of the latest tasks whose end this process has audited."""

    def steps(self, config: Config) -> Steps:
        yield Stage.TASKS, self._step

    def declared(self, view: View) -> Mapping[str, Any]:
        offered = any(TASKS_EXTENSION in section.listing.extensions for section in view.sections())
        return {TASKS_EXTENSION: {}} if offered and not self._has_middleware else {}

    async def drain(self, seconds: float) -> None:
        self._watches.stop()

    @property
    def _has_middleware(self) -> bool:
        """A plugin's middleware is promised each result with its call, which a task would take past it."""
        return any(mount.middleware for mount in self._registry.mounts.values())

    # The call that starts a task.

    def _step(self, call: Call, next: Next) -> Awaitable[Result]:
        listing = delivery_of(call).matches[0].section.listing
        if call.method == "tools/call" and TASKS_EXTENSION in listing.extensions:
            return self._call(call, next)
        return next(call)

    async def _call(self, call: Call, next: Next) -> Result:
        peer, mount = delivery_of(call).peer, delivery_of(call).matches[0].section.mount
        takes_task = peer.takes_tasks and not self._has_middleware and self._router.reaches(mount)
        try:
            result = await next(_redeclared(call, tasks=False) if peer.takes_tasks != takes_task else call)
        except MCPError as error:
            could_declare = peer.modern and peer.is_client and not peer.takes_tasks
            if takes_task or could_declare or not asks_for_tasks(error):
                raise
            result = await next(_redeclared(call, tasks=True))
            if result.get("resultType") == "input_required" and not peer.takes_tasks:
                raise _cannot_ask(call) from None
            if result.get("resultType") != "task":
                return valid_result(call, result, peer)
        if result.get("resultType") != "task":
            return result
        task = Task.read(result, call.mount)
        caller = delivery_of(call).caller
        request = Request(self._new_handle(call, task), caller.agent, caller.person)
        return await (self._hand_over if takes_task else self._wait_for)(call, request, task)

    def _new_handle(self, call: Call, task: Task) -> Handle:
        caller, entry = delivery_of(call).caller, delivery_of(call).matches[0]
        return Handle(
            label=secrets.token_hex(6),
            owner=owner_digest(caller.identity),
            mount=call.mount,
            tool=call.name,
            own_id=task.task_id,
            created_at=task.created_at,
            rules=sorted(rule_digests(self._registry.policy(caller), entry)),
            process=None if entry.section.mount.config.url else self._router.process,
        )

    async def _hand_over(self, call: Call, request: Request, task: Task) -> Result:
        handle, delivery = request.handle, delivery_of(call)
        if not self._watches.has_room(handle.owner):
            await self._cancel(request)
            raise Refused("Too many tasks are running, so this one was cancelled. Retry later.", LIMITED)
        mount = self._registry.mounts.get(call.mount)
        keeping = mount.keeping(delivery.caller.identity) if mount else None
        # Not the call itself, which holds its arguments and its request.
        later = _follow_up(
            delivery.caller, delivery.view, delivery.matches[0], GET, Peer(delivery.peer.version)
        )
        on_end = partial(self._audit_end, later, handle)
        self._watches.add(Watch(handle, partial(self._router.get, request), on_end, keeping), task)
        delivery.remarks.append(f"It started the task {handle.label}.")
        return task.state(self._seal.close(handle))

    async def _wait_for(self, call: Call, request: Request, task: Task) -> Result:
        pause = _FIRST_PAUSE
        try:
            while not (task := await self._router.get(request)).has_ended:
                if task.status == "input_required":
                    raise _cannot_ask(call)
                await asyncio.sleep(pause)
                pause = min(2 * pause, max((task.poll_interval_ms or 1000) / 1000, pause), _LONGEST_PAUSE)
        finally:
            if not task.has_ended:  # Nobody could fetch its result.
                await self._cancel(request)
        return await _outcome(task, call)

    async def _cancel(self, request: Request) -> None:
        with anyio.move_on_after(_CANCEL_WAIT, shield=True), suppress(MCPError, RegletaError):
            await self._router.send(request._replace(method=CANCEL))

    # What follows it.

    async def follow_up(self, caller: Caller, method: str, params: Params, peer: Peer) -> Result:
        handle = self._seal.open(params["taskId"])
        if handle is None or handle.owner != owner_digest(caller.identity):
            # Only the audit tells another caller's id from one that never was.
            why = "The task is another caller's." if handle else "No task has this id."
            self._audit_refusal(caller, method, handle, why)
            raise unknown_task()
        try:
            call = await self._authorised(caller, handle, method, peer)
        except MCPError as error:
            self._audit_refusal(caller, method, handle, error.message)
            raise
        responses = params.get("inputResponses")
        request = Request(handle, caller.agent, caller.person, method, responses, peer.capabilities)
        if method == GET:
            return await self._get(call, request, params["taskId"])
        delivery_of(call).remarks.append(f"For the task {handle.label}.")

        async def acknowledge(_: Call) -> Result:
            await self._router.send(request)
            return {"resultType": "task"}  # No tool's result, so the guard has nothing to cut.

        await self._through({*_GUARD, *_AUDIT}, call, acknowledge)
        return {"resultType": "complete"}

    async def _authorised(self, caller: Caller, handle: Handle, method: str, peer: Peer) -> Call:
        """By today's policy. The call's arguments are not kept, so the rules on them must still stand."""
        if mount := self._registry.mounts.get(handle.mount):
            with anyio.move_on_after(START_WAIT):
                await mount.settled()
        await self._pipeline.prepare(caller)
        caller = self._registry.agents.renewed(caller)
        view = self._pipeline.view(caller)
        found = view.find(Kind.TOOL, handle.tool)
        if [(entry.mount, entry.name) for entry in found] != [(handle.mount, handle.tool)]:
            raise MCPError(
                DENIED, f"{handle.tool} is not available to you at present, so neither is its task."
            )
        tightened = may_admit_less(self._registry.policy(caller), found[0], handle.rules)
        if tightened or (self._has_middleware and method != CANCEL):
            raise MCPError(DENIED, f"Stricter rules apply since this task began. Call {handle.tool} again.")
        if self._required.unready and method != CANCEL:
            raise MCPError(DENIED, "A required mount is not ready. Ask again later.")
        return _follow_up(caller, view, found[0], method, peer)

    def _audit_refusal(self, caller: Caller, method: str, handle: Handle | None, why: str) -> None:
        mount, tool = (handle.mount, handle.tool) if handle else ("", "")
        call = Call(caller.agent, method, mount, tool, {})
        with suppress(CannotAudit), acting_as(caller), self._recorder.request(call) as row:
            row.reason = why
            if handle:
                row.outcome, row.detail = "denied", f"For the task {handle.label}."

    async def _get(self, call: Call, request: Request, public_id: str) -> Result:
        task: Task

        async def fetch(_: Call) -> Result:
            nonlocal task
            task = await self._router.get(request)
            asks = task.status == "input_required"
            return task.state(public_id) | ({"inputRequests": task.input_requests or {}} if asks else {})

        answer = await self._through(_GUARD, call, fetch) | {"resultType": "complete"}
        if not task.has_ended:
            return answer
        await self._audit_end(call, request.handle, task)
        self._watches.collected(request.handle)
        if task.status == "cancelled":
            return answer
        try:
            return answer | {"result": await self._through(_GUARD, call, partial(_outcome, task))}
        except MCPError as error:
            return answer | {"status": "failed", "error": error.error.model_dump(exclude_none=True)}

    async def _audit_end(self, call: Call, handle: Handle, task: Task | None) -> None:
        if handle.label in self._audited:
            return
        self._audited[handle.label] = None
        if len(self._audited) > _MOST_REMEMBERED:
            del self._audited[next(iter(self._audited))]

        async def end(call: Call) -> Result:
            if task is None:
                raise CallFailed("Its server lost it, or it expired, before its end was seen.")
            if task.status == "cancelled":
                delivery_of(call).failure = ("cancelled", "The task was cancelled.")
            result = await _outcome(task, call)
            return result if result.get("isError") else {}

        remark = f"The task {handle.label} ended."
        with suppress(MCPError):
            await self._through(_AUDIT, _with(call, remarks=[remark]), end)

    def _through(self, stages: Collection[Stage], call: Call, last: Next) -> Awaitable[Result]:
        """Each time with a delivery of its own, as the steps write in it."""
        return self._pipeline.only(stages, last)(_with(call))


async def _outcome(task: Task, call: Call) -> Result:
    """What the call would have given or raised, had it not become a task."""
    if task.status == "cancelled":
        return tool_error(f"{call.name} was cancelled by its server.")
    if task.status == "failed":
        raise MCPError.from_error_data(
            task.error or types.ErrorData(code=types.INTERNAL_ERROR, message="The task failed.")
        )
    delivery = delivery_of(call)
    given = task.result and task.result | {"resultType": "complete"}
    result = valid_result(replace(call, method="tools/call"), given, delivery.peer)
    if meta := result.pop("_meta", None):
        kept = {key: value for key, value in meta.items() if key not in _SERVERS_OWN_META}
        result |= {"_meta": kept} if kept else {}
    return with_public_links(result, delivery.matches[0].section.public_link)


def _follow_up(caller: Caller, view: View, entry: Entry, method: str, peer: Peer) -> Call:
    delivery = Delivery(caller, view, Kind.TOOL, [entry], {}, peer, "", [])
    return Call(caller.agent, method, entry.mount, entry.name, {}, _delivery=delivery)


def _with(call: Call, **changes: Any) -> Call:
    return replace(call, _delivery=replace(delivery_of(call), **changes))


def _redeclared(call: Call, *, tasks: bool) -> Call:
    peer, params = declaring(delivery_of(call).peer, delivery_of(call).params, tasks=tasks)
    return _with(call, peer=peer, params=params)


def _cannot_ask(call: Call) -> CallFailed:
    return CallFailed(
        f"{call.name} runs as a task that asks a question, so it was stopped. "
        "Only a client that takes tasks can answer it, and none is given the task while a plugin has "
        "middleware, or if the server runs in each of several workers that have no redis_url."
    )
