"""The step that times a call, and reports how it ended to the audit and the metrics."""

import asyncio
import json
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import pydantic_core

from regleta import naming
from regleta.auth.policy import Policy, Rules
from regleta.calls import Call, Next, Outcome, Result, current_caller
from regleta.catalogue import View
from regleta.errors import DENIED, LIMITED, PENDING, Refused
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.masking import LONGEST_SECRET, MASK, Secrets, masked_data
from regleta.mounts.listing import Kind
from regleta.pipeline.steps import COMPLETE, CallSummary, Delivery, delivery_of
from regleta.settings.credentials import names_a_secret
from regleta.store.audit import Entry
from regleta.store.journal import AuditLog, CannotAudit

_EVERYTHING = Policy(["*"])

LONGEST_NAME = 500
LONGEST_ARGUMENTS = 65_536

Begun = tuple[int, Entry]
"""A call's number in the journal, and its row so far."""

BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0)
MOST_LABEL_SETS = 5_000
LONGEST_LABEL = 128
UNKNOWN = "(unknown)"
OTHER = "(other)"
PEOPLE = "(people)"
"""Stands for all who have no table, as there is no end to their names."""

_NAMED = ("tools/call", "prompts/get")

_REFUSALS: dict[int, Outcome] = {DENIED: "denied", LIMITED: "limited", PENDING: "pending"}


def unmatched(call: Call, seconds: float) -> CallSummary:
    """The agent cannot tell what is forbidden from what is absent, but an admin can."""
    delivery = delivery_of(call)
    catalogue = delivery.view.catalogue
    if hidden := View(catalogue, _EVERYTHING).find(delivery.kind, call.name):
        name, owner = (hidden[0].name, hidden[0].mount) if len(hidden) == 1 else (call.name, None)
        return CallSummary(name, owner, "denied", seconds)
    if delivery.kind is Kind.TOOL and (withholder := catalogue.withholder(call.name)):
        return CallSummary(call.name, withholder, "denied", seconds)
    mount = naming.apparent_mount(call.name, is_uri=delivery.kind.is_uri)
    allowed = delivery.view.permissions.allows_name(mount, call.name, call.name)
    known = mount if mount in catalogue.sections else None
    return CallSummary(call.name, known, "error" if allowed else "denied", seconds, exists=False)


class Audit:
    def __init__(self, log: AuditLog, secrets: Secrets, with_arguments: Sequence[str]) -> None:
        self._log = log
        self._secrets = secrets
        self._with_arguments = Rules(with_arguments) if with_arguments else None

    def begin(self, call: Call) -> Begun:
        """For a call that leads to a mount. It must not run if this raises."""
        if self._log.is_full:
            raise CannotAudit
        entry = self._entry(call, call.name, call.mount)
        return self._log.begin(entry), entry

    @contextmanager
    def waiting(self, call: Call, mount: str) -> Iterator[None]:
        """A row only if the process dies meanwhile. The call's own steps refuse it if none can be written."""
        number = None
        with suppress(CannotAudit):
            number = self._log.begin(self._entry(call, call.name, mount))
        try:
            yield
        finally:
            if number:
                self._log.withdraw(number)

    def record(
        self, call: Call, summary: CallSummary, begun: Begun | None = None, detail: str | None = None
    ) -> None:
        if begun is None and self._log.is_full:
            return
        number, entry = begun or (None, self._entry(call, summary.name, summary.mount, summary.seconds))
        if (delivery := delivery_of(call)) and delivery.remarks:
            detail = " ".join(delivery.remarks)
        began, agent, method, name, mount, _, _, _, arguments, *_ = entry
        took = round(summary.seconds * 1000, 3)
        self._log.add(
            Entry(began, agent, method, name, mount, summary.outcome, took, detail, arguments), number
        )

    def _entry(self, call: Call, name: str, mount: str | None, ago: float = 0) -> Entry:
        """The row of a call that began `ago` seconds ago, as it stands if the call never ends."""
        delivery: Delivery | None = delivery_of(call)
        matches = delivery.matches if delivery else ()
        if not (call.mount and delivery) or delivery.kind.is_uri or not matches[0].section.prefixed:
            name = self._secrets.storable(name, LONGEST_NAME)
        arguments = None
        if (rules := self._with_arguments) and rules.cover(
            call.mount, call.name, *(it for entry in matches for it in (entry.full_name, entry.original_name))
        ):
            arguments = self._kept(call.arguments)
        began = time.time_ns() // 1000 - int(ago * 10**6)
        detail = " ".join(delivery.remarks) if delivery and delivery.remarks else None
        return Entry(began, call.agent.name, call.method, name, mount, "error", 0, detail, arguments)

    def _kept(self, given: Mapping[str, Any]) -> str:
        arguments = dict(given)
        sent = json.dumps(arguments, ensure_ascii=False)
        # Masking megabytes would hold up every other call for seconds.
        if too_long := len(sent) > LONGEST_ARGUMENTS + LONGEST_SECRET:
            beginning = sent[: LONGEST_ARGUMENTS + LONGEST_SECRET].encode(errors="replace")
            arguments = pydantic_core.from_json(beginning, allow_partial="trailing-strings")
        text = json.dumps(masked_data(_without_secrets(arguments), self._secrets.mask))
        if too_long or len(text) > LONGEST_ARGUMENTS:
            return json.dumps({"(cut)": text[:LONGEST_ARGUMENTS]})
        return text


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if names_a_secret(name) else _without_secrets(v) for name, v in value.items()}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value


class Labels(NamedTuple):
    mount: str
    method: str
    tool: str
    agent: str
    outcome: str


Tally = list[float]
"""The calls that fell under each bound and no lower one, those above all, and then their seconds in all."""


class CallMetrics:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._tallies: dict[tuple[str, ...], Tally] = {}

    def count(self, call: Call, summary: CallSummary) -> None:
        tool = (summary.name if summary.exists else UNKNOWN) if call.method in _NAMED else ""
        caller = delivery.caller if (delivery := delivery_of(call)) else current_caller()
        agent = call.agent.name if caller.has_table else PEOPLE
        # A plain tuple, which finds the same `Labels` and is much quicker to make.
        labels = (summary.mount or "", call.method, tool, agent, summary.outcome)
        tally = self._tallies.get(labels) or self._admit(labels)
        tally[bisect_left(BOUNDS, summary.seconds)] += 1
        tally[-1] += summary.seconds

    def snapshot(self) -> dict[tuple[str, ...], Tally]:
        return {labels: tally.copy() for labels, tally in self._tallies.items()}

    def _admit(self, wanted: tuple[str, ...]) -> Tally:
        """Only `tool` needs a cap: the config bounds the other labels."""
        mount, method, tool, agent, outcome = wanted
        if len(self._tallies) < MOST_LABEL_SETS:
            tool = self._secrets.storable(tool, LONGEST_LABEL)
        elif tool not in ("", UNKNOWN):
            tool = OTHER
        labels = (mount, method, tool, agent, outcome)
        return self._tallies.get(labels) or self._tallies.setdefault(
            Labels(*labels), [0.0] * (len(BOUNDS) + 2)
        )


@dataclass
class RouteAnswer:
    outcome: Outcome = "error"
    detail: str | None = None


class Recorder(Extension):
    """Its step times a call, and reports how it ended to the audit and the metrics."""

    def __init__(self, log: AuditLog, secrets: Secrets) -> None:
        self.metrics = CallMetrics(secrets)
        self._log = log
        self._secrets = secrets
        self._audit: Audit | None = None

    def steps(self, config: Config) -> Steps:
        settings = config.settings
        self._audit = Audit(self._log, self._secrets, settings.audit_arguments) if settings.audit else None
        yield Stage.AUDIT, self._step

    async def _step(self, call: Call, next: Next) -> Result:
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
            summary = delivery_of(call).summary = _summary(call, outcome, perf_counter() - began)
            if audit:
                audit.record(call, summary, begun)
            self.metrics.count(call, summary)

    @contextmanager
    def waiting(self, call: Call, mount: str) -> Iterator[None]:
        """For a call that waits for its mount to start, before any step."""
        audit = self._audit if call.method != COMPLETE else None
        began = perf_counter()
        with audit.waiting(call, mount) if audit else nullcontext():
            try:
                yield
            except asyncio.CancelledError:
                summary = _summary(call, "cancelled", perf_counter() - began)
                summary.outcome = "cancelled"
                if audit:
                    audit.record(call, summary)
                self.metrics.count(call, summary)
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
            summary = CallSummary(call.name, call.mount or None, answer.outcome, perf_counter() - began)
            if self._audit:
                self._audit.record(call, summary, begun, answer.detail)
            self.metrics.count(call, summary)


def _summary(call: Call, outcome: Outcome, seconds: float) -> CallSummary:
    if call.mount or delivery_of(call).matches:
        return CallSummary(call.name, call.mount or None, outcome, seconds)
    return unmatched(call, seconds)
