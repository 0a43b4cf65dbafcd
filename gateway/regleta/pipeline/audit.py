"""Gives every call, read and prompt its row in the audit."""

import json
import time
from collections.abc import Sequence

import pydantic_core

from regleta.calls import Call
from regleta.identity.policy import Rules
from regleta.logs import LONGEST_SECRET, MASK, Secrets, masked_data
from regleta.pipeline.audit_log import AuditLog
from regleta.pipeline.delivery import delivery_of
from regleta.pipeline.endings import Ending
from regleta.settings.credentials import names_a_secret
from regleta.store.audit import Entry

LONGEST_NAME = 500
LONGEST_ARGUMENTS = 65_536


class Audit:
    def __init__(self, log: AuditLog, secrets: Secrets, with_arguments: Sequence[str]) -> None:
        self._log = log
        self._secrets = secrets
        self._with_arguments = Rules(with_arguments) if with_arguments else None

    @property
    def is_full(self) -> bool:
        return self._log.is_full

    def record(self, call: Call, ending: Ending) -> None:
        began = time.time_ns() // 1000 - int(ending.seconds * 10**6)
        delivery = delivery_of(call)
        name, mount, outcome = ending.name, ending.mount, ending.outcome
        if not call.mount or delivery.kind.is_uri or not delivery.matches[0].section.prefixed:
            name = self._secrets.storable(name, LONGEST_NAME)
        detail = delivery.remarks and " ".join(delivery.remarks)
        arguments = self._arguments(call) if self._with_arguments else None
        took = round(ending.seconds * 1000, 3)
        self._log.add(
            Entry(began, call.agent.name, call.method, name, mount, outcome, took, detail or None, arguments)
        )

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


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {name: MASK if names_a_secret(name) else _without_secrets(v) for name, v in value.items()}
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
