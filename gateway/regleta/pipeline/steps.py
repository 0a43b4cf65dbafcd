"""The pipeline, and the steps that every call takes: it is checked, bounded in time and delivered."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, Protocol, TypeGuard, cast

import anyio
from mcp import MCPError, types
from mcp.shared.exceptions import NoBackChannelError
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS
from pydantic import ValidationError

from regleta import naming
from regleta.auth.authentication import Agents
from regleta.calls import Call, Caller, Grants, Next, Outcome, OuterCall, Result, Timers, chain, tool_error
from regleta.catalogue import Catalogue, Entry, View, with_public_links
from regleta.errors import (
    DENIED,
    LIMITED,
    PENDING,
    TIMED_OUT,
    UNAVAILABLE,
    CallFailed,
    Refused,
    RegletaError,
    quoted,
    reason,
)
from regleta.extensions import Config, Extension, Extensions, Stage, Steps
from regleta.masking import Secrets
from regleta.mounts.base import Mount
from regleta.mounts.instances import PersonalMount
from regleta.mounts.listing import Definition, Kind
from regleta.mounts.plugin import refuse_undeclared
from regleta.pipeline.results import conformed_result
from regleta.sdk import Params, Peer

COMPLETE = "completion/complete"
START_WAIT = 5
"""Seconds that a call waits for a mount that is starting."""

_KINDS = {"tools/call": Kind.TOOL, "prompts/get": Kind.PROMPT, "resources/read": Kind.RESOURCE}
_LONGEST_ECHOED_URI = 8192
_PLAIN_FIELDS = {"content", "structuredContent", "isError", "resultType"}
_REFUSALS: dict[int, Outcome] = {DENIED: "denied", LIMITED: "limited", PENDING: "pending"}
_RESOURCE_NOT_FOUND = -32002
_VISIT = "regleta-url-"
"""Begins the key of each question that stands for an entry of a -32042 error."""

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class CallSummary:
    """How a call ended, for the audit, the metrics and the trace."""

    name: str
    mount: str | None
    outcome: Outcome
    seconds: float
    exists: bool = True
    """Whether a mount has something of this name. If not, the name is any text that the caller chose."""
    reason: str | None = None
    entries: Sequence[Entry] = ()
    """What the name stands for, if the caller may not use that."""


@dataclass(slots=True)
class Delivery:
    """What the gateway's own steps know about a call."""

    caller: Caller
    view: View
    kind: Kind
    matches: Sequence[Entry]
    """What the name means to this caller. Past the policy step there is exactly one."""
    params: Params
    peer: Peer
    way_in: str
    """How the call came, if not straight from a client. It is the first of the remarks."""
    remarks: list[str]
    """What the steps add to the call's row in the audit."""
    summary: CallSummary | None = None
    decided: Mapping[str, Any] | None = None
    """The arguments that an approver decided on, which the audit keeps whatever `audit_arguments` says."""
    failure: tuple[Outcome, str | None] | None = None
    """Set when the gateway itself ends the call: how, and the reason that the caller is not told."""
    sources: dict[str, Entry] | None = None
    """Set by a tool of the gateway's that answers with what other tools gave: those tools, by name."""


delivery_of: Callable[[Call], Delivery] = attrgetter("_delivery")


class InForce(Protocol):
    """What the pipeline reads of the registry."""

    agents: Agents
    mounts: dict[str, Mount]
    personal: dict[str, PersonalMount]

    @property
    def config(self) -> Config: ...

    @property
    def views(self) -> Mapping[Grants, View]: ...

    def view_as_granted(self, caller: Caller) -> View: ...

    async def prepare(self, caller: Caller) -> None: ...


class Pipeline(Extension):
    def __init__(
        self,
        in_force: InForce,
        extensions: Extensions,
        secrets: Secrets,
        waiting: Callable[[Call, str], AbstractContextManager[None]],
    ) -> None:
        """`waiting` audits a call while it waits for its mount to start, before any step."""
        self._in_force = in_force
        self._extensions = extensions
        self._secrets = secrets
        self._waiting = waiting
        self._timers = Timers()

    def steps(self, config: Config) -> Steps:
        yield Stage.ERRORS, partial(report_failures, self._secrets)
        yield Stage.POLICY, enforce_policy
        yield Stage.ARGUMENTS, check_arguments
        yield Stage.TIMEOUT, partial(enforce_timeout, self._timers)
        yield Stage.VERSION, replace_retired_errors

    def catalogue_replaced(self, old: Catalogue, new: Catalogue) -> None:
        staged = [step for it in self._extensions for step in it.steps(self._in_force.config)]
        self._staged = sorted(staged, key=itemgetter(0))
        self._chain = chain([step for _, step in self._staged], deliver)

    def only(self, stages: Collection[Stage], last: Next) -> Next:
        """Some of the steps, around what follows a call that has taken them all."""
        return chain([step for stage, step in self._staged if stage in stages], last)

    async def call(
        self,
        caller: Caller,
        method: str,
        params: Params,
        peer: Peer,
        remark: str = "",
        *,
        by_model: bool = False,
        on_start: Callable[[Call], None] | None = None,
    ) -> Result:
        """Serve a tool call, a read, a prompt or a completion. `remark` goes into its row in the audit.

        A call that is known to be made `by_model` cannot reach a tool that is only for an MCP App.
        """
        call = self._resolve(caller, method, params, peer, remark, by_model)
        if self._in_force.personal and self._may_need_own_listing(call):
            with self._waiting(call, call.mount):
                await self.prepare(caller)
            call = self._resolve(caller, method, params, peer, remark, by_model)
        # A client that listed before a restart may call a tool before its server is up.
        if not call.mount and (
            starting := self.starting_mount(caller, call.name, is_uri=method == "resources/read")
        ):
            with self._waiting(call, starting.name), anyio.move_on_after(START_WAIT):
                await starting.settled()
            call = self._resolve(caller, method, params, peer, remark, by_model)
        if on_start:
            on_start(call)
        if (mount := self._in_force.mounts.get(call.mount)) is None:
            return await self._chain(call)
        mount.calls += 1
        try:
            return await self._chain(call)
        finally:
            mount.calls -= 1

    def view(self, caller: Caller) -> View:
        """What the caller's names are looked up in."""
        return self._view(self._in_force.agents.renewed(caller))

    async def prepare(self, caller: Caller) -> None:
        """Before listing: wait, within a bound, until the view has what the caller's own servers list."""
        await self._in_force.prepare(caller)

    async def definitions(self, caller: Caller, entries: Sequence[Entry]) -> list[Definition]:
        """Entries of the caller's view, as it is sent them. Raises `CallFailed` if they must be withheld."""
        caller = self._in_force.agents.renewed(caller)
        definitions = list(map(self._view(caller).definition, entries))
        if entries and entries[0].kind.is_uri:
            for extension in self._extensions:
                definitions = await extension.filter_resources(caller.grants, entries, definitions)
        return definitions

    def starting_mount(self, caller: Caller, name: str, *, is_uri: bool = False) -> Mount | None:
        """The mount that an unknown name points to, if it is starting and the caller may use it."""
        mount = self._in_force.mounts.get(naming.apparent_mount(name, is_uri=is_uri))
        if mount and mount.state == "starting" and self.view(caller).permissions.allows_mount(mount.name):
            return mount
        return None

    def close_in(self, seconds: float) -> None:
        """End, with an error that says why, every call that is still running by then."""
        self._timers.close_in(seconds)

    def _view(self, renewed: Caller) -> View:
        in_force = self._in_force
        if in_force.personal or renewed.mounts is not None:
            return in_force.view_as_granted(renewed)
        return in_force.views[renewed.grants]

    def _may_need_own_listing(self, call: Call) -> bool:
        """A name that is unknown or stands in; or a tool of the gateway's, which may reach any other."""
        return (
            call.mount in ("", naming.RESERVED_MOUNT) or delivery_of(call).matches[0].section.mount.stands_in
        )

    def _resolve(
        self, caller: Caller, method: str, params: Params, peer: Peer, remark: str, by_model: bool
    ) -> Call:
        caller = self._in_force.agents.renewed(caller)
        view = self._view(caller)
        if by_model:
            view = view.for_model
        if method == COMPLETE:
            target, arguments = params["ref"], params["argument"]
            kind = Kind.PROMPT if target["type"] == "ref/prompt" else Kind.TEMPLATE
        else:
            target, arguments = params, params.get("arguments") or {}
            kind = _KINDS[method]
        name = target["uri" if kind.is_uri else "name"]
        matches = view.find(kind, name)
        if kind is Kind.TEMPLATE and not matches:
            matches = view.find(Kind.RESOURCE, name)
        mount, name = (matches[0].mount, matches[0].name) if len(matches) == 1 else ("", name)
        delivery = Delivery(caller, view, kind, matches, params, peer, remark, [remark] if remark else [])
        return Call(caller.agent, method, mount, name, arguments, _delivery=delivery)


async def report_failures(secrets: Secrets, call: Call, next: Next) -> Result:
    logger.debug("%s: %s %.200s", call.agent, call.method, call.name)
    try:
        return await next(call)
    except NoBackChannelError as error:
        remedy = (
            "Clients of this protocol version are asked through an input_required result."
            if delivery_of(call).peer.modern
            else "Set legacy_sessions = true and connect with a session, or use stdio."
        )
        message = f"{call.name} needs to send {error.method} to the client, which it cannot do here. {remedy}"
        raise MCPError(error.code, message) from error
    except ValidationError as error:
        # The SDK would blame the caller's params, which were valid to get this far.
        logger.error("%s failed: %s", call.name, reason(error))
        raise MCPError(INTERNAL_ERROR, "Internal server error") from error
    except RegletaError as error:
        return answer_failure(call, error, secrets.mask(str(error)))


def answer_failure(call: Call, error: RegletaError, message: str) -> Result:
    """Note the failure for the audit, and give or raise what the caller gets."""
    code, why = (error.code, error.reason) if isinstance(error, CallFailed) else (UNAVAILABLE, None)
    # Another failure's message may quote a server, so the audit reads it after redaction.
    refused = isinstance(error, Refused)
    delivery_of(call).failure = (_REFUSALS[code], why or message) if refused else ("error", why)
    if call.method == "tools/call":
        # A model is shown a tool's error result, but often not a protocol error.
        return tool_error(message)
    raise MCPError(code, message) from error


def enforce_policy(call: Call, next: Next) -> Awaitable[Result]:
    return next(call) if len(delivery_of(call).matches) == 1 else _refuse_unmatched(call)


async def _refuse_unmatched(call: Call) -> Result:
    delivery = delivery_of(call)
    if not delivery.matches and (mount := _unlisted_mount(call.name, delivery)):
        raise CallFailed(
            f"{quoted(call.name)} has not run. {await mount.why_unlisted(delivery.caller.identity)}"
        )
    data = {"uri": call.name[:_LONGEST_ECHOED_URI]} if delivery.kind.is_uri else None
    raise MCPError(INVALID_PARAMS, _refusal(call.name, delivery), data)


def _unlisted_mount(name: str, delivery: Delivery) -> PersonalMount | None:
    """The mount that a name points to, if the caller is listed only its stand-in."""
    view = delivery.view
    section = view.catalogue.sections.get(naming.apparent_mount(name, is_uri=delivery.kind.is_uri))
    if section and isinstance(section.mount, PersonalMount) and any(view.part_of(section, Kind.TOOL)):
        return section.mount
    return None


def _refusal(name: str, delivery: Delivery) -> str:
    """Built from the agent's view alone, so that it cannot tell what is hidden from what is absent."""
    noun = delivery.kind.noun
    if delivery.matches:
        choices = ", ".join(quoted(entry.name) for entry in delivery.matches)
        return f"Several mounts have the {noun} {quoted(name)}. Use one of: {choices}."
    unknown = f"Unknown {noun} {quoted(name)}."
    view = delivery.view
    mount = naming.apparent_mount(name, is_uri=delivery.kind.is_uri)
    section = view.catalogue.sections.get(mount)
    if section and section.mount.state != "ready" and view.permissions.allows_mount(mount):
        return f"{unknown} The mount {mount!r} is not ready: its state is {section.mount.state}."
    return unknown + view.suggestion(delivery.kind, name)


def check_arguments(call: Call, next: Next) -> Awaitable[Result]:
    """Only for plugins: an external server judges its own arguments."""
    entry = delivery_of(call).matches[0]
    if entry.kind is Kind.TOOL and entry.section.mount.config.plugin and call.mount != naming.RESERVED_MOUNT:
        refuse_undeclared(call.arguments, entry.definition["inputSchema"])
    return next(call)


class _Deadline:
    """Cancels the task that made it. Unlike anyio's, asyncio's way does not wait for a handler's thread."""

    __slots__ = ("_earlier_cancels", "_task", "expired")

    def __init__(self) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task())
        self._earlier_cancels = self._task.cancelling()
        self.expired = False

    def __call__(self) -> None:
        self.expired = True
        self._task.cancel()

    def uncancel(self) -> bool:
        """Take back its cancellation, and say whether nobody else has asked for one."""
        return self._task.uncancel() <= self._earlier_cancels


async def enforce_timeout(timers: Timers, call: Call, next: Next) -> Result:
    """What `asyncio.timeout` does, without a timer of the event loop's for each call."""
    seconds = delivery_of(call).matches[0].section.mount.config.timeout
    deadline, timed_out = _Deadline(), False
    timers.start(seconds, deadline)
    try:
        try:
            return await next(call)
        finally:
            timers.cancel(seconds, deadline)
            timed_out = deadline.expired and deadline.uncancel()
    except (asyncio.CancelledError, TimeoutError):
        if not timed_out:
            raise
    limit = (
        "before the gateway stopped" if timers.closing_time <= time.monotonic() else f"within {seconds:g} s"
    )
    message = f"{call.name} timed out: it did not answer {limit}. It may have had its effect."
    raise CallFailed(message, TIMED_OUT, reason=message)


async def replace_retired_errors(call: Call, next: Next) -> Result:
    """2026-07-28 forbids two codes that older servers send."""
    try:
        if "inputResponses" in delivery_of(call).params:
            call = _after_visits(call)
        return await next(call)
    except MCPError as error:
        if not delivery_of(call).peer.modern:
            raise
        if error.code == _RESOURCE_NOT_FOUND:
            raise MCPError(types.INVALID_PARAMS, error.message, error.data) from error
        if error.code == types.URL_ELICITATION_REQUIRED:
            return _ask_for_visits(call, error)
        raise


def _ask_for_visits(call: Call, error: MCPError) -> Result:
    """The server wants its user to open some pages, and then to be called again."""
    try:
        pages = types.ElicitationRequiredErrorData.model_validate(error.data).elicitations
    except ValidationError:
        pages = []
    if not pages or call.method == COMPLETE:
        raise MCPError(INTERNAL_ERROR, error.message, error.data) from error
    capabilities = delivery_of(call).peer.capabilities
    if not (capabilities and capabilities.elicitation and capabilities.elicitation.url is not None):
        raise MCPError(
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            f"{error.message.rstrip('.')}. {call.name} needs a client that supports URL elicitation.",
            error.data | {"requiredCapabilities": {"elicitation": {"url": {}}}},
        ) from error
    questions = {
        f"{_VISIT}{number}": {
            "method": "elicitation/create",
            "params": {"mode": "url", "message": page.message, "url": page.url},
        }
        for number, page in enumerate(pages)
    }
    return {"resultType": "input_required", "inputRequests": questions}


def _after_visits(call: Call) -> Call:
    """The call without its answers to `_ask_for_visits`, which the server has not asked for."""
    delivery = delivery_of(call)
    params = dict(delivery.params)
    answers = params.pop("inputResponses")
    if not (isinstance(answers, dict) and any(key.startswith(_VISIT) for key in answers)):
        return call
    if not all(isinstance(answer, dict) and answer.get("action") == "accept" for answer in answers.values()):
        raise CallFailed(f"{call.name} has not run: the user did not agree to open the page that it needs.")
    return replace(call, _delivery=replace(delivery, params=params))


async def deliver(call: Call) -> Result:
    delivery = delivery_of(call)
    entry = delivery.matches[0]
    mount, caller, peer = entry.section.mount, delivery.caller, delivery.peer
    try:
        with OuterCall(caller, call):
            result = await mount.request(call.method, _own_params(call, entry), peer, caller.identity)
    except MCPError as error:
        # The gateway declares completions for all of its mounts, also for those that have none.
        if call.method == COMPLETE and error.code == types.METHOD_NOT_FOUND:
            return {"completion": {"values": []}}
        if entry.kind is Kind.RESOURCE and not isinstance(error, NoBackChannelError):
            raise _with_public_uri(error, entry, delivery.view) from error
        raise
    if type(meta := result.get("_meta")) is dict and types.SERVER_INFO_META_KEY in meta:
        result = _without_server_info(result)
    if call.method == "tools/call" and _is_plain(result):
        return result  # It has no `_meta` and no link.
    result = conformed_result(call, result, peer, from_middleware=False)
    return with_public_links(result, entry.section.public_link)


def _without_server_info(result: Result) -> Result:
    """The caller's server is the gateway."""
    result = dict(result)
    meta = dict(result.pop("_meta"))
    del meta[types.SERVER_INFO_META_KEY]
    return result | {"_meta": meta} if meta else result


def valid_result(call: Call, result: object, peer: Peer, *, from_middleware: bool = False) -> Result:
    """Valid MCP of the caller's version, or an error."""
    if call.method == "tools/call" and _is_plain(result):
        return result
    return conformed_result(call, result, peer, from_middleware=from_middleware)


def _is_plain(result: object) -> TypeGuard[Result]:
    """The commonest result, which every version of the protocol takes as it is."""
    return (
        type(result) is dict
        and type(content := result.get("content")) is list
        and len(content) == 1
        and type(block := content[0]) is dict
        and len(block) == 2
        and block.get("type") == "text"
        and type(block.get("text")) is str
        and _PLAIN_FIELDS.issuperset(result)
        and type(result.get("isError", False)) is bool
        and type(result.get("structuredContent", {})) is dict
        and result.get("resultType", "complete") == "complete"
    )


def _with_public_uri(error: MCPError, entry: Entry, view: View) -> MCPError:
    data = error.data
    if isinstance(data, dict) and data.get("uri") == entry.own_name:
        data = data | {"uri": entry.name}
    hint = "" if entry.section.has_uri(entry.own_name) else view.suggestion(Kind.RESOURCE, entry.name)
    return MCPError(error.code, f"{error.message.rstrip('.')}.{hint}" if hint else error.message, data)


def _own_params(call: Call, entry: Entry) -> dict[str, Any]:
    params = dict(delivery_of(call).params)
    name_field = "uri" if entry.kind.is_uri else "name"
    if call.method == COMPLETE:
        return params | {
            "ref": params["ref"] | {name_field: entry.own_name},
            "argument": dict(call.arguments),
        }
    if call.arguments or params.get("arguments"):
        params["arguments"] = dict(call.arguments)
    params[name_field] = entry.own_name
    return params
