"""A call on its way through the gateway, the agent that makes it, and the timers that bound it."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context, ContextVar
from dataclasses import KW_ONLY, dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from regleta.settings.tables import Rate

Result = dict[str, Any]
"""An MCP result as it goes on the wire: `content`, `structuredContent`, `isError` and so on."""

Outcome = Literal["ok", "error", "denied", "limited", "pending", "cancelled"]

_SHORTEST_DELAY = 0.001
"""uvloop rounds a shorter one to nothing, and would spin until the timer is due."""


def tool_error(message: str) -> Result:
    return {"content": [{"type": "text", "text": message}], "isError": True}


@dataclass(frozen=True, slots=True)
class Agent:
    """Who calls. Test a scope with `in`: the agent `admin` has every one."""

    name: str
    scopes: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.name


ANONYMOUS = Agent("anonymous")


class ArgumentRule(NamedTuple):
    """In each tool that the glob `tools` covers, this argument must match one of the patterns."""

    tools: str
    argument: str
    patterns: tuple[str, ...]


class Grant(NamedTuple):
    """What one table allows. Its limits do not bind what another grant allows."""

    allow: frozenset[str]
    arguments: tuple[ArgumentRule, ...] = ()
    read_only: bool = False


class Grants(NamedTuple):
    """What a caller may do. Callers with equal grants share one view of the catalogue."""

    parts: tuple[Grant, ...] = ()
    """A call needs one that allows both its name and its arguments."""
    deny: frozenset[str] = frozenset()
    approve: frozenset[str] = frozenset()
    rate: "Rate | None" = None
    searches: bool = False
    admin: bool = False
    redact: frozenset[str] = frozenset()
    max_result: int | None = None
    approves: frozenset[str] = frozenset()
    """The requests for approval that it may see and decide."""
    approval_wait: float | None = None
    scripts: bool = False
    """Whether it has `regleta_run_code`."""


class Person(NamedTuple):
    """Whom an issuer vouches for."""

    issuer: str
    subject: str
    name: str
    groups: frozenset[str] = frozenset()
    """As the issuer gave them, whether or not the config knows them."""
    verified: bool = True
    """False if the name is an email address that the issuer has not checked. No `members` match it."""
    groups_problem: str | None = None
    """Why the groups are not known. One of them might deny something, so a config with groups refuses."""


class Caller(NamedTuple):
    """Who calls and with what grants, as authentication found them. A plugin sees only the `agent`."""

    agent: Agent
    grants: Grants = Grants()
    revision: object = None
    """Stands for the config that gave the grants, so that those from before a reload are not used."""
    person: Person | None = None
    """None for the holder of a key."""
    has_table: bool = True
    """False for a person who has only groups."""
    mounts: frozenset[str] | None = None
    """The mounts that the caller has narrowed itself to, as by `/mcp/git,sql`. None if it has not."""

    @property
    def identity(self) -> str:
        """Who owns what the caller stores or starts. An issuer may give a name to someone else."""
        if self.person is None:
            return f"agent:{self.agent.name}"
        return f"person:{self.person.issuer}#{self.person.subject}"


NOBODY = Caller(ANONYMOUS)

_calling: ContextVar[Caller] = ContextVar("regleta.caller", default=NOBODY)


def current_agent() -> Agent:
    """The agent whose call is being served; outside the gateway, `anonymous` with no scopes."""
    return _calling.get().agent


def current_caller() -> Caller:
    return _calling.get()


class acting_as:
    """A class, because every request enters one and `contextmanager` costs three times as much."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def __enter__(self) -> None:
        self._token = _calling.set(self._caller)

    def __exit__(self, *_: object) -> None:
        _calling.reset(self._token)


class Origin(NamedTuple):
    """Where a request came from, for the audit. Its texts are masked and bounded."""

    credential: str | None
    address: str | None = None
    client: str | None = None


LOCAL = Origin("local")

request_origin: ContextVar[Origin] = ContextVar("regleta.origin", default=LOCAL)
"""Set for each HTTP request. All else is a command, stdio or the gateway's own doing."""


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call, resource read, prompt or completion.

    `name` is the public name or URI, even if the caller used a bare one. To change the arguments,
    a middleware passes on `dataclasses.replace(call, arguments=...)`.
    """

    agent: Agent
    method: str
    mount: str
    name: str
    arguments: Mapping[str, Any] = field(repr=False)
    _: KW_ONLY
    _delivery: Any = field(default=None, repr=False, compare=False)


class OuterCall:
    """Within it, a plugin's code may make inner calls as `caller`. All else waits for the first of them."""

    __slots__ = ("_token", "call", "caller", "in_middleware", "is_open", "on_exit")

    def __init__(self, caller: Caller, call: Call, *, in_middleware: bool = False) -> None:
        self.caller = caller
        self.call = call
        self.in_middleware = in_middleware
        self.on_exit: Callable[[OuterCall], None] | None = None

    def __enter__(self) -> None:
        self.is_open = True
        self._token = outer_call.set(self)

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        outer_call.reset(self._token)
        if self.on_exit:
            self.on_exit(self)


outer_call: ContextVar[OuterCall | None] = ContextVar("regleta.outer_call", default=None)
"""A task that has outlived the call that started it still finds that here, closed."""

Next = Callable[[Call], Awaitable[Result]]
"""The rest of the pipeline."""

Middleware = Callable[[Call, Next], Awaitable[Result]]
"""One step of the pipeline: it may answer by itself, or change the call or the result."""


def chain(steps: Sequence[Middleware], last: Next) -> Next:
    """`last` wrapped in `steps`, the first outermost."""
    for step in reversed(steps):
        last = _before(step, last)
    return last


def _before(step: Middleware, rest: Next) -> Next:
    return lambda call: step(call, rest)


class Timers:
    """Many timers on one of the event loop's, for waits that nearly all end before their time.

    Those of one length fall due in the order of their start, so starting and cancelling take no sorting.
    A callback is its timer's key, and runs in no caller's context.
    """

    def __init__(self) -> None:
        self.closing_time = math.inf
        """By `time.monotonic`. Every timer is due by then."""
        self._by_length: defaultdict[float, dict[Callable[[], object], float]] = defaultdict(dict)
        self._handle: asyncio.TimerHandle | None = None
        self._wakes_at = math.inf

    def start(self, seconds: float, callback: Callable[[], object]) -> None:
        due = self._by_length[seconds][callback] = time.monotonic() + seconds
        if due < self._wakes_at or self.closing_time < self._wakes_at:
            self._wake_by(due)

    def cancel(self, seconds: float, callback: Callable[[], object]) -> None:
        """Does nothing if it has run."""
        self._by_length[seconds].pop(callback, None)

    def close_in(self, seconds: float) -> None:
        self.closing_time = min(self.closing_time, time.monotonic() + seconds)
        self._wake_by(self._wakes_at)

    def _wake_by(self, due: float) -> None:
        if self._handle:
            self._handle.cancel()
        self._wakes_at = min(due, self.closing_time)
        delay = max(self._wakes_at - time.monotonic(), _SHORTEST_DELAY)
        self._handle = asyncio.get_running_loop().call_later(delay, self._run_due, context=Context())

    def _run_due(self) -> None:
        now = time.monotonic()
        if now >= self.closing_time:
            now = math.inf
        ready = []
        for timers in self._by_length.values():
            for callback, _ in list(takewhile(lambda timer: timer[1] <= now, timers.items())):
                del timers[callback]
                ready.append(callback)
        self._handle, self._wakes_at = None, math.inf
        if dues := [next(iter(timers.values())) for timers in self._by_length.values() if timers]:
            self._wake_by(min(dues))
        for callback in ready:
            callback()
