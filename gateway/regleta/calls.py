"""A call on its way through the gateway, and the agent that makes it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal

Result = dict[str, Any]
"""An MCP result as it goes on the wire: `content`, `structuredContent`, `isError` and so on."""

Outcome = Literal["ok", "error", "denied", "limited", "pending", "cancelled"]


def tool_error(message: str) -> Result:
    return {"content": [{"type": "text", "text": message}], "isError": True}


@dataclass(frozen=True, slots=True)
class Agent:
    """Who calls. Test a scope with `in`: the agent `admin` has every one."""

    name: str
    scopes: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return self.name


ANONYMOUS = Agent("anonymous")

_calling: ContextVar[Agent] = ContextVar("regleta.agent", default=ANONYMOUS)


def current_agent() -> Agent:
    """The agent whose call is being served; outside the gateway, `anonymous` with no scopes."""
    return _calling.get()


class acting_as:
    """A class, because every request enters one and `contextmanager` costs three times as much."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def __enter__(self) -> None:
        self._token = _calling.set(self._agent)

    def __exit__(self, *_: object) -> None:
        _calling.reset(self._token)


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


Next = Callable[[Call], Awaitable[Result]]
"""The rest of the pipeline."""

Middleware = Callable[[Call, Next], Awaitable[Result]]
"""One step of the pipeline: it may answer by itself, or change the call or the result."""


def chain(steps: Sequence[Middleware], last: Next) -> Next:
    """`last` wrapped in `steps`, the first outermost."""
    for step in reversed(steps):
        last = partial(_run_step, step, last)
    return last


def _run_step(step: Middleware, rest: Next, call: Call) -> Awaitable[Result]:
    return step(call, rest)
