"""The one road from every transport to every mount."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Protocol

from opentelemetry.trace import TracerProvider

from regleta.auth.agents import Directory
from regleta.auth.policy import Policy
from regleta.calls import Agent, Call, Middleware, Next, Result, chain
from regleta.catalogue import View
from regleta.features.tracing.spans import Tracing
from regleta.masking import Secrets
from regleta.pipeline.approvals import Approvals
from regleta.pipeline.audit import Audit, Meter, Recording
from regleta.pipeline.limits import Limits
from regleta.pipeline.steps import (
    Timeouts,
    check_arguments,
    check_middleware,
    deliver,
    enforce_policy,
    new_call,
    replace_retired_errors,
    report_failures,
)
from regleta.settings import Settings
from regleta.store import Store
from regleta.store.journal import AuditLog

__all__ = ["Steps", "new_call"]


class Required(Protocol):
    @property
    def needed(self) -> Collection[object]: ...

    async def check(self, call: Call, next: Next) -> Result: ...

    async def run_middleware(self, secrets: Secrets, call: Call, next: Next) -> Result: ...


class Steps:
    """The steps that remember something, and so outlive a reload."""

    def __init__(
        self,
        store: Store,
        secrets: Secrets,
        view_of: Callable[[Agent], View],
        policy_of: Callable[[Agent], Policy],
        traces: TracerProvider | None,
    ) -> None:
        self._secrets = secrets
        self.audit_log = AuditLog(store)
        self.meter = Meter(secrets)
        self.tracing = Tracing(traces, secrets) if traces else None
        self.recording = Recording(self.meter, None, None)
        self.limits = Limits(store)
        self.approvals = Approvals(store, secrets, view_of, policy_of)
        self.timeouts = Timeouts()

    def pipeline(self, settings: Settings, directory: Directory, required: Required) -> Next:
        """The whole chain, outermost first. A step that the settings give nothing to do is left out."""
        agents = settings.agents.values()
        audit = Audit(self.audit_log, self._secrets, settings.audit_arguments) if settings.audit else None
        self.recording = Recording(self.meter, audit, self.tracing.describe if self.tracing else None)
        approves = any(agent.approve for agent in agents)
        # A reload may bring the first middleware while a call waits for its approval.
        has_middleware = approves or bool(required.needed)
        steps: list[tuple[Middleware, bool]] = [
            (partial(report_failures, self._secrets), True),
            (self.recording.step, True),
            (enforce_policy, True),
            (partial(self.limits.enforce, directory), any(agent.rate for agent in agents)),
            (check_arguments, True),
            (required.check, approves),
            (partial(self.approvals.hold, settings), approves),
            (self.timeouts, True),
            (replace_retired_errors, True),
            (check_middleware, has_middleware),
            (partial(required.run_middleware, self._secrets), has_middleware),
        ]
        traced = [self.tracing.step] if self.tracing else []
        return chain([*traced, *(step for step, needed in steps if needed)], deliver)

    async def flush_spans(self, seconds: float) -> None:
        if self.tracing:
            await self.tracing.flush(seconds)
