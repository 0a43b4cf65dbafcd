"""Gives every call, read, prompt and request to a plugin's route its row in the audit."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pydantic_core

from regleta.calls import Call
from regleta.identity.policy import Rules
from regleta.logs import LONGEST_SECRET, MASK, Secrets, masked_data
from regleta.pipeline.audit_log import AuditLog, CannotAudit
from regleta.pipeline.delivery import Delivery, delivery_of
from regleta.pipeline.endings import Ending
from regleta.settings.credentials import names_a_secret
from regleta.store.audit import Entry

LONGEST_NAME = 500
LONGEST_ARGUMENTS = 65_536

Begun = tuple[int, Entry]
"""A call's number in the journal, and its row so far."""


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
        self, call: Call, ending: Ending, begun: Begun | None = None, detail: str | None = None
    ) -> None:
        if begun is None and self._log.is_full:
            return
        number, entry = begun or (None, self._entry(call, ending.name, ending.mount, ending.seconds))
        if (delivery := delivery_of(call)) and delivery.remarks:
            detail = " ".join(delivery.remarks)
        began, agent, method, name, mount, _, _, _, arguments = entry
        took = round(ending.seconds * 1000, 3)
        self._log.add(
            Entry(began, agent, method, name, mount, ending.outcome, took, detail, arguments), number
        )

    def _entry(self, call: Call, name: str, mount: str | None, ago: float = 0) -> Entry:
        """The row of a call that began `ago` seconds ago, as it stands if the call never ends."""
        delivery: Delivery | None = delivery_of(call)
        matches = delivery.matches if delivery else ()
        if not (call.mount and delivery) or delivery.kind.is_uri or not matches[0].section.prefixed:
            name = self._secrets.storable(name, LONGEST_NAME)
        arguments = None
        if (rules := self._with_arguments) and rules.cover(
            call.mount, call.name, *(entry.full_name for entry in matches)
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
