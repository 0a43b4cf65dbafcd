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
from mcp import MCPError

from regleta import catalogue
from regleta.auth.policy import Rules
from regleta.calls import Call, Next, Outcome, Result, current_caller, request_origin
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.masking import LONGEST_SECRET, MASK, Secrets, masked_data
from regleta.pipeline.reasons import LONGEST_REASON, Refusals, error_text, without_data
from regleta.pipeline.steps import COMPLETE, CallSummary, Delivery, answer_failure, delivery_of
from regleta.settings.credentials import names_a_secret
from regleta.store.audit import Entry
from regleta.store.journal import AuditLog, CannotAudit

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
_NO_MESSAGE = "It failed with no message."
_UNEXPLAINED: dict[Outcome, str] = {
    "pending": "It asked its caller a question.",
    "cancelled": "The caller cancelled or hung up, its key or token ended, or the gateway stopped.",
}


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
        self,
        call: Call,
        summary: CallSummary,
        begun: Begun | None = None,
        detail: str | None = None,
        told: str = "",
    ) -> None:
        """`told` is the error that the caller got, which serves if the summary has no reason."""
        if begun is None and self._log.is_full:
            return
        number, entry = begun or (
            None,
            self._entry(call, summary.name, summary.mount, summary.seconds, summary.entries),
        )
        if (delivery := delivery_of(call)) and delivery.remarks:
            detail = " ".join(delivery.remarks)
        began, agent, method, name, mount, _, _, _, arguments, credential, address, client, _ = entry
        if delivery and delivery.decided is not None:
            arguments = kept_arguments(delivery.decided, self._secrets)
        took = round(summary.seconds * 1000, 3)
        outcome = summary.outcome
        why = None if outcome == "ok" else self._reason(call, summary, told, arguments)
        row = (
            began,
            agent,
            method,
            name,
            mount,
            outcome,
            took,
            detail,
            arguments,
            credential,
            address,
            client,
            why,
        )
        self._log.add(Entry._make(row), number)

    def _reason(self, call: Call, summary: CallSummary, told: str, kept: str | None) -> str:
        why = summary.reason
        if not why and told:
            is_whole = kept is not None and len(kept) <= LONGEST_ARGUMENTS and not kept.startswith('{"(cut)"')
            private = list(_secret_values(call.arguments)) if is_whole else call.arguments
            why = without_data(told, private, self._secrets)
        return self._secrets.storable(why or _UNEXPLAINED.get(summary.outcome, _NO_MESSAGE), LONGEST_REASON)

    def _entry(
        self,
        call: Call,
        name: str,
        mount: str | None,
        ago: float = 0,
        refused: Sequence[catalogue.Entry] = (),
    ) -> Entry:
        """The row of a call that began `ago` seconds ago, as it stands if the call never ends."""
        delivery: Delivery | None = delivery_of(call)
        matches = delivery.matches if delivery else ()
        if not (call.mount and delivery) or delivery.kind.is_uri or not matches[0].section.prefixed:
            name = self._secrets.storable(name, LONGEST_NAME)
        arguments = None
        if (rules := self._with_arguments) and rules.cover(
            mount or "",
            call.name,
            *(
                it
                for entry in matches or refused
                for it in (entry.name, entry.full_name, entry.original_name)
            ),
        ):
            arguments = kept_arguments(call.arguments, self._secrets)
        began = time.time_ns() // 1000 - int(ago * 10**6)
        detail = " ".join(delivery.remarks) if delivery and delivery.remarks else None
        credential, address, client = request_origin.get()
        if delivery and (described := delivery.peer.client):
            info = described.client_info
            client = self._secrets.label(f"{info.name} {info.version}".strip()) or client
        agent, method = call.agent.name, call.method
        return Entry(
            began, agent, method, name, mount, "error", 0, detail, arguments, credential, address, client
        )


def kept_arguments(given: Mapping[str, Any], secrets: Secrets) -> str:
    """As JSON, masked and bounded."""
    arguments = dict(given)
    sent = json.dumps(arguments, ensure_ascii=False)
    # Masking megabytes would hold up every other call for seconds.
    if too_long := len(sent) > LONGEST_ARGUMENTS + LONGEST_SECRET:
        beginning = sent[: LONGEST_ARGUMENTS + LONGEST_SECRET].encode(errors="replace")
        arguments = pydantic_core.from_json(beginning, allow_partial="trailing-strings")
    text = json.dumps(masked_data(_without_secrets(arguments), secrets.mask))
    if too_long or len(text) > LONGEST_ARGUMENTS:
        return json.dumps({"(cut)": text[:LONGEST_ARGUMENTS]})
    return text


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if names_a_secret(name) else _without_secrets(v) for name, v in value.items()}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value


def _secret_values(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from [inner] if names_a_secret(name) else _secret_values(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner)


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
    reason: str | None = None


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
        self.refusals = Refusals(config.agents)
        yield Stage.AUDIT, self._step

    async def _step(self, call: Call, next: Next) -> Result:
        audit = self._audit if call.method != COMPLETE else None
        began = perf_counter()
        outcome: Outcome = "error"
        begun, told = None, ""
        try:
            # A name that leads to no mount is refused before anything runs or waits.
            if audit and call.mount:
                begun = audit.begin(call)
            result = await next(call)
            if result.get("isError"):
                told = error_text(result)
            else:
                outcome = "pending" if result.get("resultType") == "input_required" else "ok"
            return result
        except CannotAudit as error:
            return answer_failure(call, error, told := str(error))
        except Exception as error:
            # Only the type of what nobody expected, as its text may quote anything.
            told = error.message if isinstance(error, MCPError) else f"It raised {type(error).__name__}."
            raise
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        finally:
            summary = delivery_of(call).summary = self._summary(call, outcome, perf_counter() - began)
            if audit:
                audit.record(call, summary, begun, told=told)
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
                summary = self._summary(call, "cancelled", perf_counter() - began)
                summary.outcome = "cancelled"
                if audit:
                    audit.record(call, summary)
                self.metrics.count(call, summary)
                raise

    @contextmanager
    def request(self, call: Call) -> Iterator[RouteAnswer]:
        """For a request that takes none of the steps, such as to a plugin's route. Raises `CannotAudit`."""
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
            summary.reason = answer.reason
            if self._audit:
                self._audit.record(call, summary, begun, answer.detail)
            self.metrics.count(call, summary)

    def _summary(self, call: Call, outcome: Outcome, seconds: float) -> CallSummary:
        delivery, why = delivery_of(call), None
        if not (call.mount or delivery.matches):
            found = self.refusals.unmatched(call)
            outcome = "denied" if found.denied else "error"
            # The gateway's own failure, such as an account that is not connected, says more than an absence.
            why = None if delivery.failure and not found.denied else found.reason
            return CallSummary(found.name, found.mount, outcome, seconds, found.exists, why, found.entries)
        if delivery.failure and outcome == "error":
            outcome, why = delivery.failure
        return CallSummary(call.name, call.mount or None, outcome, seconds, True, why)
