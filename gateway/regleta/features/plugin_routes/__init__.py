"""`/plugins/<mount>/...`: the routes that a plugin adds, under the agent's policy and rate, and the audit."""

from collections.abc import Awaitable, Callable

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regleta.auth.policy import Policy, RateLimited, Rules
from regleta.calls import Call, Caller, Outcome, OuterCall, current_agent, current_caller
from regleta.errors import CallFailed
from regleta.extensions import Extensions
from regleta.masking import Secrets
from regleta.mounts.listing import Kind
from regleta.pipeline.access import covers, rules_on
from regleta.pipeline.audit import Recorder, RouteAnswer
from regleta.runtime.registry import Registry
from regleta.settings.tables import Rate
from regleta.store.journal import CannotAudit

METHOD = "plugins/request"

_REFUSALS: dict[int, Outcome] = {401: "denied", 403: "denied", 429: "limited"}
_RETRY_SOON = {"Retry-After": "5"}


class _NotAllowed(HTTPException):
    """The agent cannot tell a forbidden mount from an absent one, but the audit can."""

    def __init__(self, reason: str) -> None:
        super().__init__(404)
        self.reason = reason


class PluginRoutes:
    def __init__(
        self,
        registry: Registry,
        recorder: Recorder,
        extensions: Extensions,
        spend: Callable[[Caller, Rate], Awaitable[None]],
    ) -> None:
        """`spend` counts a request against an agent's rate, or raises."""
        self._registry = registry
        self._recorder = recorder
        self._extensions = extensions
        self._spend = spend
        self.route = Mount("/plugins/{regleta_mount}", self._dispatch)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"].pop("regleta_mount")
        mount = name if name in self._registry.mounts else ""
        query = QueryParams(scope["query_string"])
        call = Call(current_agent(), METHOD, mount, f"{scope['method']} {scope['path']}", query)
        try:
            with self._recorder.request(call) as answer, OuterCall(current_caller(), call):
                await self._serve(name, answer, scope, receive, _masking(send, self._registry.secrets))
        except CannotAudit as error:
            raise HTTPException(503, str(error), _RETRY_SOON) from error

    async def _serve(
        self, name: str, answer: RouteAnswer, scope: Scope, receive: Receive, send: Send
    ) -> None:
        def noting_status(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                _note(answer, message["status"])
            return send(message)

        router = None
        try:
            router = await self._router(current_caller(), name, scope["method"])
            await router(scope, receive, noting_status)
        except HTTPException as error:
            _note(answer, error.status_code)
            if isinstance(error, _NotAllowed):
                answer.outcome, answer.reason = "denied", error.reason
            elif router is None or isinstance(error.__cause__, CallFailed):
                answer.reason = error.detail  # The gateway's own words. A plugin's may quote the request.
            raise
        except ClientDisconnect:
            answer.outcome = "cancelled"
        except Exception as error:
            answer.outcome = "error"  # Even after a status that promised better.
            answer.reason = f"It raised {type(error).__name__}."
            raise

    async def _router(self, caller: Caller, name: str, method: str) -> ASGIApp:
        """The mount's router, after the checks that a call would meet."""
        agent, policy = caller.agent, self._registry.policy(caller)
        is_outside = caller.mounts is not None and name not in caller.mounts
        if is_outside or not policy.allows_mount(name) or self._covers_all(policy.deny, name):
            section = self._registry.catalogue.sections.get(name)
            tools = section.entries[Kind.TOOL][:1] if section and policy.allows_mount(name) else ()
            names = [f"{name}_*", *(it for tool in tools for it in tool.all_names)]
            raise _NotAllowed(self._recorder.refusals.of_names(caller, name, names))
        mount = self._registry.mounts.get(name)
        if not (mount and mount.router):
            raise HTTPException(404)
        try:
            if rate := caller.grants.rate:
                await self._spend(caller, rate)
        except RateLimited as error:
            raise HTTPException(429, str(error), {"Retry-After": str(error.retry_after)}) from error
        except CallFailed as error:
            raise HTTPException(503, str(error), _RETRY_SOON) from error
        if self._covers_all(policy.approve, name):
            raise HTTPException(
                403, f"{agent}'s use of {name} needs approval, which a route cannot wait for. Call its tools."
            )
        if not self._is_unlimited(policy, name, reads=method in ("GET", "HEAD")):
            raise HTTPException(
                403, f"{agent}'s use of {name} is limited by read_only or by argument rules. Call its tools."
            )
        app: ASGIApp = mount.router
        for extension in self._extensions:
            app = extension.wrap_route(caller.grants, mount, app)
        return app

    def _is_unlimited(self, policy: Policy, name: str, *, reads: bool) -> bool:
        """Whether a grant of the whole mount admits the request. No rule can see a route's arguments."""
        section = self._registry.catalogue.sections.get(name)
        tools = section.entries[Kind.TOOL] if section else ()
        return any(
            part.allow.cover_mount(name)
            and (reads or not part.grant.read_only)
            and not (part.arguments and any(rules_on(part, tool) for tool in tools))
            for part in policy.parts
        )

    def _covers_all(self, rules: Rules, name: str) -> bool:
        """Whether the rules name the mount, or every one of its tools, as `hr_*` does."""
        section = self._registry.catalogue.sections.get(name)
        tools = section.entries[Kind.TOOL] if section and rules.patterns else ()
        every_tool = bool(tools) and all(covers(rules, tool) for tool in tools)
        return every_tool or rules.cover(name, f"{name}_*")


def _masking(send: Send, secrets: Secrets) -> Send:
    """A file is sent in pieces that may split a secret, so the end of each waits for the next.

    Nothing of a response of unknown length waits, as it may be a live stream.
    """
    held, overlap = b"", 0

    async def masked(message: Message) -> None:
        nonlocal held, overlap
        if message["type"] == "http.response.start":
            headers = [(name, await secrets.mask_bytes(value)) for name, value in message.get("headers", ())]
            overlap = secrets.longest_spelling if b"content-length" in dict(headers) else 0
            message = {**message, "headers": headers}
        elif message["type"] == "http.response.body":
            body = await secrets.mask_bytes(held + message.get("body", b""))
            end = max(len(body) - overlap, 0) if message.get("more_body") else len(body)
            message, held = {**message, "body": body[:end]}, body[end:]
        await send(message)

    return masked if secrets.longest_spelling else send


def _note(answer: RouteAnswer, status: int) -> None:
    answer.outcome = "ok" if status < 400 else _REFUSALS.get(status, "error")
    answer.detail = f"HTTP {status}."
    answer.reason = f"The route answered HTTP {status}." if status >= 400 else None
