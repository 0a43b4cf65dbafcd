"""The step at which a call that matches `approve` waits for a decision."""

import asyncio
import hashlib
import json
import logging
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from regleta.admin.reports import masked_value
from regleta.calls import Call, Next, Result, request_origin
from regleta.catalogue import Entry
from regleta.errors import DENIED, PENDING, CallFailed, Refused
from regleta.extensions import Config, Extension, Jobs, Stage, Steps
from regleta.features.approvals import records
from regleta.features.approvals.records import Approval
from regleta.masking import masked_data
from regleta.mounts.instances import impersonator
from regleta.naming import PUBLIC_RUN_CODE, RESERVED_MOUNT
from regleta.pipeline.access import approved, argument_rules, covers, fixed_arguments
from regleta.pipeline.steps import COMPLETE, delivery_of
from regleta.runtime.registry import Registry
from regleta.settings import Settings
from regleta.store import Store, StoreError

LARGEST_CALL = 2**20

logger = logging.getLogger(__name__)


class _Waits:
    """Tells the store which requests this process's calls wait for, for approvers on any replica to see."""

    def __init__(self, store: Store, registry: Registry) -> None:
        self.process = secrets.token_hex(6)
        self._store = store
        self._registry = registry
        self._calls = Counter[str]()
        self._leased: set[str] = set()
        self._due = 0.0

    @contextmanager
    def on(self, request_id: str) -> Iterator[None]:
        self._calls[request_id] += 1
        self._leased.add(request_id)
        try:
            yield
        finally:
            self._calls[request_id] -= 1
            if not self._calls[request_id]:
                del self._calls[request_id]

    def leaving(self, request_id: str) -> str | None:
        """This process, if the call that asks is its last one to wait for the request."""
        return self.process if self._calls[request_id] == 1 else None

    async def save(self) -> None:
        is_due = time.monotonic() >= self._due
        waiting, left = list(self._calls) if is_due else [], self._leased - self._calls.keys()
        if waiting or left:
            await self._store.write(records.note_waits, self.process, waiting, left)
            self._leased -= left - self._calls.keys()
        # A call may have hung up, or its process crashed, just as it was denied.
        unheard = await self._store.read(records.unheard_denials) if is_due or left else []
        if unheard:
            await self._store.write(records.audit_unheard_denials, self._registry.settings.audit)
        if is_due:
            self._due = time.monotonic() + records.LEASE / 3


class Approvals(Extension):
    def __init__(self, store: Store, registry: Registry) -> None:
        self._waits = _Waits(store, registry)
        self._store = store
        self._registry = registry
        self._changed = asyncio.Event()
        self._closing = False
        # An agent has one job at a time before the store, so its flood delays no audit row or revocation.
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    def steps(self, config: Config) -> Steps:
        if any(grants.approve for grants in config.agents.all_grants):
            yield Stage.APPROVAL, partial(self._step, config.settings)

    def jobs(self) -> Jobs:
        return Jobs(follow={"approvals": self._refresh}, write=[self._waits.save])

    def begin_closing(self) -> None:
        """End the waits. Their requests stay in the store."""
        self._closing = True
        self._changed.set()

    def _step(self, settings: Settings, call: Call, next: Next) -> Awaitable[Result]:
        delivery = delivery_of(call)
        approve = self._registry.policy(delivery.caller).approve
        if call.method == COMPLETE or not covers(approve, delivery.matches[0]):
            return next(call)
        if call.mount == RESERVED_MOUNT and not (call.name == PUBLIC_RUN_CODE and approve.cover_scripts):
            return next(call)  # A search shows only what a list would, and lists never wait.
        return self._hold(settings, call, next)

    async def _hold(self, settings: Settings, call: Call, next: Next) -> Result:
        with _unless_the_store_fails():
            request = await self._approval(call, settings)
        with approved(delivery_of(call).matches[0]):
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
        own_wait = self._registry.agents.renewed(delivery.caller).grants.approval_wait
        wait = settings.approval_wait if own_wait is None else own_wait
        changed, turn = self._changed, self._turns.setdefault(delivery.caller.identity, asyncio.Lock())
        async with turn:
            request = await self._ask(call, settings, waits=wait > 0)
        delivery.remarks.append(f"Approval {request.id}.")
        with self._waits.on(request.id) if wait else nullcontext():
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    while request.state == "pending" and not self._closing:
                        await changed.wait()
                        changed = self._changed
                        async with turn:
                            request = await self._store.read(records.get, request.id)
            async with turn:
                self._check_unchanged(call, checked)
                leaving = self._waits.leaving(request.id) if wait else None
                request, ours = await self._store.write(records.take, request.id, leaving)
        if request.decided_at:
            delivery.decided = request.arguments
        if not ours:
            code = PENDING if request.state == "pending" else DENIED
            raise Refused(_why_not(request), code, reason=request.verdict)
        return request

    def _check_unchanged(self, call: Call, terms: object) -> None:
        """A reload or a pin may have taken it away during the wait."""
        delivery = delivery_of(call)
        entry = delivery.matches[0]
        matches = self._registry.view(delivery.caller).find(entry.kind, entry.name)
        if [found.name for found in matches] != [entry.name]:
            raise Refused(f"{call.name} is no longer available.", DENIED)
        if self._terms(call, matches[0]) != terms:
            raise Refused(f"The rules on {call.name} changed while it waited. Repeat the call.", DENIED)

    def _terms(self, call: Call, entry: Entry) -> object:
        """What the steps before this one went by."""
        rules = argument_rules(self._registry.policy(delivery_of(call).caller), entry, call.arguments)
        return entry.own_name, fixed_arguments(entry), rules

    async def _ask(self, call: Call, settings: Settings, *, waits: bool) -> Approval:
        delivery, tester = delivery_of(call), impersonator()
        entry, fingerprints = delivery.matches[0], _fingerprints(call, delivery.params.get("requestState"))

        def describe() -> dict[str, Any]:
            # A fixed value may be a secret that is too short to be masked as text.
            fixed = fixed_arguments(entry)
            sent = {it: masked_value(v, it) if it in fixed else v for it, v in call.arguments.items()}
            shown = [call.name, entry.full_name, sent]
            name, full_name, arguments = masked_data(shown, self._registry.secrets.mask_credentials)
            return {
                "method": call.method,
                "mount": call.mount,
                "name": name,
                "full_name": full_name,
                "arguments": arguments,
                "owners": [it.identity for it in (delivery.caller, tester) if it],
                "tested_by": tester.agent.name if tester else None,
            }

        waiter = self._waits.process if waits else None
        lifetime = timedelta(seconds=settings.approval_expiry)
        tag = records.key_tag(settings.keys().get((tester or delivery.caller).agent.name))
        request = await self._store.write(
            records.ask, fingerprints, call.agent.name, describe, lifetime, request_origin.get(), tag, waiter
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
    owners = [json.dumps(caller.identity), ""] if caller.has_table else [json.dumps(caller.identity)]
    if tester := impersonator():
        # Were it to share the agent's own request, an admin could approve that and run their test call.
        owners = [json.dumps([caller.identity, tester.identity])]
    return [hashlib.sha256(f"{owner}{text}{json.dumps(state)}".encode()).hexdigest() for owner in owners]


def _why_not(request: Approval) -> str:
    which = f"the approval request {request.id}"
    match request.state:
        case "pending":
            return (
                f"This call has not run: it needs an admin's approval, and {which} is pending. "
                "Repeat the call later with exactly the same arguments."
            )
        case "denied":
            reason = f" The reason: {request.reason}" if request.reason else ""
            return f"An admin denied {which}, so this call has not run. Do not repeat it.{reason}"
        case "expired":
            return f"This call has not run: {which} has expired. To ask again, repeat it."
    return f"An identical call has just run under {which}, so this one has not."
