"""The step that times a call and reports its ending to the metrics, the audit and the call's span."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from time import perf_counter

from regleta.calls import Call, Next, Outcome, Result
from regleta.errors import DENIED, LIMITED, PENDING, Refused
from regleta.pipeline.audit import Audit
from regleta.pipeline.delivery import COMPLETE, delivery_of
from regleta.pipeline.endings import Ending, unmatched
from regleta.pipeline.metering import Meter

_REFUSALS: dict[int, Outcome] = {DENIED: "denied", LIMITED: "limited", PENDING: "pending"}


@dataclass
class RouteAnswer:
    outcome: Outcome = "error"
    detail: str | None = None


class Recording:
    def __init__(
        self, meter: Meter, audit: Audit | None, describe_span: Callable[[Call, Ending], None] | None
    ) -> None:
        self._meter = meter
        self._audit = audit
        self._describe_span = describe_span

    async def step(self, call: Call, next: Next) -> Result:
        audit = self._audit if call.method != COMPLETE else None
        began = perf_counter()
        outcome: Outcome = "error"
        begun = None
        try:
            # A name that leads to no mount is refused before anything runs or waits.
            if audit and call.mount:
                begun = audit.begin(call)
            result = await next(call)
            if not result.get("isError"):
                outcome = "pending" if result.get("resultType") == "input_required" else "ok"
            return result
        except Refused as refusal:
            outcome = _REFUSALS[refusal.code]
            raise
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            ending = _ending(call, outcome, perf_counter() - began)
            if audit:
                audit.record(call, ending, begun)
            self._meter.count(call, ending)
            if self._describe_span:
                self._describe_span(call, ending)

    @contextmanager
    def waiting(self, call: Call, mount: str) -> Iterator[None]:
        """For a call that waits for its mount to start, before any step."""
        audit = self._audit if call.method != COMPLETE else None
        began = perf_counter()
        with audit.waiting(call, mount) if audit else nullcontext():
            try:
                yield
            except asyncio.CancelledError:
                ending = _ending(call, "cancelled", perf_counter() - began)
                ending.outcome = "cancelled"
                if audit:
                    audit.record(call, ending)
                self._meter.count(call, ending)
                raise

    @contextmanager
    def request(self, call: Call) -> Iterator[RouteAnswer]:
        """For a request to a plugin's route, which takes none of the steps. Raises `CannotAudit`."""
        answer, began, begun = RouteAnswer(), perf_counter(), None
        try:
            if self._audit and call.mount:
                begun = self._audit.begin(call)
            yield answer
        except asyncio.CancelledError:
            answer.outcome = "cancelled"
            raise
        finally:
            ending = Ending(call.name, call.mount or None, answer.outcome, perf_counter() - began)
            if self._audit:
                self._audit.record(call, ending, begun, answer.detail)
            self._meter.count(call, ending)


def _ending(call: Call, outcome: Outcome, seconds: float) -> Ending:
    if call.mount or delivery_of(call).matches:
        return Ending(call.name, call.mount or None, outcome, seconds)
    return unmatched(call, seconds)
