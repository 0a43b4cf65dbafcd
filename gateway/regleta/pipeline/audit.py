"""The step that gives every call, read and prompt its row in the audit."""

import asyncio
import json
import time
from collections.abc import Sequence

import pydantic_core

from regleta import naming
from regleta.calls import Call, Next, Result
from regleta.catalogue import Catalogue, View
from regleta.errors import DENIED, LIMITED, PENDING, CallFailed, Refused
from regleta.identity.policy import Policy, Rules
from regleta.logs import LONGEST_SECRET, MASK, Secrets, masked_data
from regleta.mounts.offer import Kind
from regleta.pipeline.audit_log import AuditLog
from regleta.pipeline.delivery import COMPLETE, delivery_of
from regleta.settings.mounts import SECRET_NAME
from regleta.store.audit import Entry, Outcome

LONGEST_NAME = 500
LONGEST_ARGUMENTS = 65_536

_REFUSALS: dict[int, Outcome] = {DENIED: "denied", LIMITED: "limited", PENDING: "pending"}


class Audit:
    def __init__(self, log: AuditLog, secrets: Secrets, with_arguments: Sequence[str]) -> None:
        self._log = log
        self._secrets = secrets
        self._with_arguments = Rules(with_arguments) if with_arguments else None
        self._everything = Policy(["*"])

    async def __call__(self, call: Call, next: Next) -> Result:
        if call.method == COMPLETE:
            return await next(call)
        if self._log.is_full:
            raise CallFailed("The gateway runs nothing while it cannot write its audit. Tell its admin.")
        began, clock = time.time_ns() // 1000, time.perf_counter()
        outcome: Outcome = "error"
        try:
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
            self._log.add(self._entry(call, began, outcome, (time.perf_counter() - clock) * 1000))

    def abandoned(self, call: Call, seconds: float) -> None:
        """The row of a call that was cancelled while it waited for its mount to start, before any step."""
        if call.method != COMPLETE and not self._log.is_full:
            entry = self._entry(
                call, time.time_ns() // 1000 - int(seconds * 10**6), "cancelled", seconds * 1000
            )
            self._log.add(entry._replace(outcome="cancelled"))

    def _entry(self, call: Call, began: int, outcome: Outcome, duration_ms: float) -> Entry:
        delivery = delivery_of(call)
        name, mount = call.name, call.mount or None
        if not delivery.matches:
            name, mount, outcome = self._unknown(call)
        if not call.mount or delivery.kind.is_uri or not delivery.matches[0].section.prefixed:
            name = self._secrets.storable(name, LONGEST_NAME)
        detail = delivery.remarks and " ".join(delivery.remarks)
        arguments = self._arguments(call) if self._with_arguments else None
        took = round(duration_ms, 3)
        return Entry(
            began, call.agent.name, call.method, name, mount, outcome, took, detail or None, arguments
        )

    def _unknown(self, call: Call) -> tuple[str, str | None, Outcome]:
        """The agent cannot tell what is forbidden from what is absent, but whoever reads the audit can."""
        delivery = delivery_of(call)
        if hidden := View(delivery.view.catalogue, self._everything).find(delivery.kind, call.name):
            return (
                (hidden[0].name, hidden[0].mount, "denied")
                if len(hidden) == 1
                else (call.name, None, "denied")
            )
        if delivery.kind is Kind.TOOL and (withholder := _withholder(delivery.view.catalogue, call.name)):
            return call.name, withholder, "denied"
        mount = naming.apparent_mount(call.name, is_uri=delivery.kind.is_uri)
        allowed = delivery.view.permissions.allows_name(mount, call.name, call.name)
        known = mount if mount in delivery.view.catalogue.sections else None
        return call.name, known, "error" if allowed else "denied"

    def _arguments(self, call: Call) -> str | None:
        assert self._with_arguments
        matches = delivery_of(call).matches
        if not self._with_arguments.cover(call.mount, call.name, *(entry.full_name for entry in matches)):
            return None
        arguments = dict(call.arguments)
        sent = json.dumps(arguments, ensure_ascii=False)
        # Masking megabytes would hold up every other call for seconds.
        if too_long := len(sent) > LONGEST_ARGUMENTS + LONGEST_SECRET:
            beginning = sent[: LONGEST_ARGUMENTS + LONGEST_SECRET].encode(errors="replace")
            arguments = pydantic_core.from_json(beginning, allow_partial="trailing-strings")
        text = json.dumps(masked_data(_without_secrets(arguments), self._secrets.mask))
        if too_long or len(text) > LONGEST_ARGUMENTS:
            return json.dumps({"(cut)": text[:LONGEST_ARGUMENTS]})
        return text


def _withholder(catalogue: Catalogue, name: str) -> str | None:
    """The mount whose pin withholds a tool of this public or bare name."""
    for mount, section in catalogue.sections.items():
        for own in section.mount.withheld:
            if name in (own, naming.public_name(mount, own, section.max_name_length)):
                return mount
    return None


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if SECRET_NAME.search(name) else _without_secrets(v) for name, v in value.items()}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
