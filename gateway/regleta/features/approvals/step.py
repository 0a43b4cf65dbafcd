"""The step at which a call that matches `approve` waits for an admin."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from regleta.admin.reports import masked_value
from regleta.calls import Call, Next, Result
from regleta.catalogue import Entry
from regleta.errors import DENIED, PENDING, CallFailed, Refused
from regleta.extensions import Config, Extension, Jobs, Stage, Steps
from regleta.features.approvals import records
from regleta.features.approvals.records import Approval
from regleta.masking import masked_data
from regleta.naming import RESERVED_MOUNT
from regleta.pipeline.access import approved, argument_rules, covers, fixed_arguments
from regleta.pipeline.steps import COMPLETE, delivery_of
from regleta.runtime.registry import Registry
from regleta.settings import Settings
from regleta.store import Store, StoreError

LARGEST_CALL = 2**20

logger = logging.getLogger(__name__)


class Approvals(Extension):
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry
        self._changed = asyncio.Event()
        self._closing = False
        # An agent has one job at a time before the store, so its flood delays no audit row or revocation.
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    def steps(self, config: Config) -> Steps:
        if any(grants.approve for grants in config.agents.all_grants):
            yield Stage.APPROVAL, partial(self._hold, config.settings)

    def jobs(self) -> Jobs:
        return Jobs(follow={"approvals": self._refresh})

    def begin_closing(self) -> None:
        """End the waits. Their requests stay in the store."""
        self._closing = True
        self._changed.set()

    async def _hold(self, settings: Settings, call: Call, next: Next) -> Result:
        entry = delivery_of(call).matches[0]
        if call.method == COMPLETE or not covers(
            self._registry.policy(delivery_of(call).caller).approve, entry
        ):
            return await next(call)
        if call.mount == RESERVED_MOUNT:
            return await next(call)  # A search shows only what a list would, and lists never wait.
        with _unless_the_store_fails():
            request = await self._approval(call, settings)
        with approved(entry):
            result = await next(call)
        if result.get("resultType") == "input_required":
            with _unless_the_store_fails():
                fingerprint = _fingerprints(call, result.get("requestState"))[0]
                await self._store.write(records.extend, request.id, fingerprint)
        return result

    async def _refresh(self) -> None:
        """Have each waiting call look at its request again."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def _approval(self, call: Call, settings: Settings) -> Approval:
        """The request that this call, and no other, has used up."""
        delivery = delivery_of(call)
        entry = delivery.matches[0]
        checked = self._terms(call, entry)
        changed, turn = self._changed, self._turns.setdefault(delivery.caller.identity, asyncio.Lock())
        async with turn:
            request = await self._ask(call, timedelta(seconds=settings.approval_expiry))
        delivery.remarks.append(f"Approval {request.id}.")
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.approval_wait):
                while request.state == "pending" and not self._closing:
                    await changed.wait()
                    changed = self._changed
                    async with turn:
                        request = await self._store.read(records.get, request.id)
        async with turn:
            # A reload or a pin may have taken it away during the wait.
            matches = self._registry.view(delivery.caller).find(entry.kind, entry.name)
            if [found.name for found in matches] != [entry.name]:
                raise Refused(f"{call.name} is no longer available.", DENIED)
            if self._terms(call, matches[0]) != checked:
                raise Refused(f"The rules on {call.name} changed while it waited. Repeat the call.", DENIED)
            request, ours = await self._store.write(records.take, request.id)
        if not ours:
            raise _refusal(request)
        return request

    def _terms(self, call: Call, entry: Entry) -> object:
        """What the steps before this one went by."""
        rules = argument_rules(self._registry.policy(delivery_of(call).caller), entry, call.arguments)
        return entry.own_name, fixed_arguments(entry), rules

    async def _ask(self, call: Call, lifetime: timedelta) -> Approval:
        fingerprint, *former = _fingerprints(call, delivery_of(call).params.get("requestState"))

        def describe() -> dict[str, Any]:
            # A fixed value may be a secret that is too short to be masked as text.
            fixed = fixed_arguments(delivery_of(call).matches[0])
            sent = {it: masked_value(v, it) if it in fixed else v for it, v in call.arguments.items()}
            name, arguments = masked_data([call.name, sent], self._registry.secrets.mask_credentials)
            return {"method": call.method, "mount": call.mount, "name": name, "arguments": arguments}

        request = await self._store.write(
            records.ask, fingerprint, call.agent.name, describe, lifetime, *former
        )
        if request.state == "pending":
            logger.warning(
                "%s waits to use %.200s. To allow it: regleta approvals approve %s",
                *(call.agent, call.name, request.id),
            )
        return request


@contextmanager
def _unless_the_store_fails() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        # The cause names the database's host and user, so it is for the log.
        logger.error("A call that needs approval cannot go on. %s", error)
        raise CallFailed(
            "This call needs an approval, and the gateway's store cannot be used. Repeat it later."
        ) from error


def _fingerprints(call: Call, state: str | None) -> list[str]:
    """The one that a new request gets, and the one of a request stored under a table's name alone."""
    caller = delivery_of(call).caller
    text = json.dumps([call.agent.name, call.method, call.name, dict(call.arguments)], sort_keys=True)
    if len(text) > LARGEST_CALL:
        raise CallFailed("This call needs an approval, and is too large for an admin to read: over 1 MB.")
    owners = (json.dumps(caller.identity), "") if caller.has_table else (json.dumps(caller.identity),)
    return [hashlib.sha256(f"{owner}{text}{json.dumps(state)}".encode()).hexdigest() for owner in owners]


def _refusal(request: Approval) -> Refused:
    which = f"the approval request {request.id}"
    match request.state:
        case "pending":
            return Refused(
                f"This call has not run: it needs an admin's approval, and {which} is pending. "
                "Repeat the call later with exactly the same arguments.",
                PENDING,
            )
        case "denied":
            return Refused(f"An admin denied {which}, so this call has not run. Do not repeat it.", DENIED)
        case "expired":
            return Refused(f"This call has not run: {which} has expired. To ask again, repeat it.", DENIED)
    return Refused(f"An identical call has just run under {which}, so this one has not.", DENIED)
