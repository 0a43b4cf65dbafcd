"""`/health` says that the process answers; `/ready`, whether to send it traffic; `/metrics`, how it does."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from regleta.admin.api import Admin, admit, errors
from regleta.admin.reports import error_of
from regleta.calls import current_caller
from regleta.extensions import Extensions
from regleta.hookspecs import MountState
from regleta.pipeline.audit import CallMetrics
from regleta.pipeline.required import RequiredMounts
from regleta.runtime.registry import Registry
from regleta.runtime.sync import StoreSync
from regleta.store.journal import AuditLog

if TYPE_CHECKING:
    from regleta.admin.exposition import Snapshot

# After this long, a mount that is still starting no longer keeps traffic from the others.
STARTING_PATIENCE = 5
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Status = Literal["ready", "degraded", "starting", "failed", "stopping"]
Gather = Callable[[], Awaitable[dict[int, bytes]]]
"""Gives each worker's `Metrics.packed`, by its number."""


class Health(BaseModel):
    status: Literal["ok"]


class StoreHealth(BaseModel):
    state: Literal["ready", "failed"]
    error: str | None


class MountHealth(BaseModel):
    name: str
    state: MountState
    error: str | None


class Readiness(BaseModel):
    status: Status
    store: StoreHealth | None = None
    redis: StoreHealth | None = None
    config: StoreHealth | None = None
    required: StoreHealth | None = None
    mounts: list[MountHealth] | None = None


def health_router(
    registry: Registry, sync: StoreSync, required: RequiredMounts, extensions: Extensions, since: float
) -> APIRouter:
    router = APIRouter(tags=["health"], generate_unique_id_function=attrgetter("name"))
    patient_until = since + STARTING_PATIENCE

    @router.head("/health", include_in_schema=False)
    @router.get("/health")
    async def health() -> Health:
        """Always open."""
        return Health(status="ok")

    not_ready = {"model": Readiness, "description": "Starting, stopping, or unable to work"}

    @router.head("/ready", include_in_schema=False, response_model_exclude_unset=True)
    @router.get("/ready", responses=errors(403, 421) | {503: not_ready}, response_model_exclude_unset=True)
    async def ready(response: Response) -> Readiness:
        """Admins also get the state of the store, of Redis and of each mount, and any missed reload."""
        statuses, problem = registry.statuses(), sync.problem
        parts = [part for extension in extensions for part in extension.health()]
        failing = [part for part in parts if part.problem]
        states = {mount.state for mount in statuses} - {"disabled"}
        status: Status
        if registry.closing:
            status = "stopping"
        elif "starting" in states and time.monotonic() < patient_until:
            status = "starting"
        elif unready := required.unready:
            status = "starting" if all(mount.state == "starting" for mount in unready) else "failed"
        elif problem or any(part.fatal for part in failing):
            status = "failed"
        elif states <= {"ready"}:
            status = "degraded" if failing else "ready"
        else:
            status = "degraded" if "ready" in states else "failed"
        body = Readiness(status=status)
        if registry.agents.may_inspect(current_caller()):
            body.store = _health_with(problem)
            for name in {part.name for part in parts}:
                problems = " ".join(it.problem or "" for it in failing if it.name == name)
                setattr(body, name, _health_with(problems or None))
            if names := ", ".join(mount.name for mount in required.unready):
                body.required = _health_with(f"A required mount is not ready: {names}.")
            body.mounts = [
                MountHealth(
                    name=name,
                    state=state,
                    error=error_of(registry.mounts[name], registry.catalogue, registry.secrets),
                )
                for name, state in statuses
            ]
        response.status_code = 200 if status in ("ready", "degraded") else 503
        return body

    return router


def _health_with(problem: str | None) -> StoreHealth:
    return StoreHealth(state="failed" if problem else "ready", error=problem)


class Metrics:
    """This process's metrics. Start-up does not pay for importing their format, nor does the event loop."""

    def __init__(self, calls: CallMetrics, registry: Registry, sync: StoreSync, audit_log: AuditLog) -> None:
        self._calls = calls
        self._registry = registry
        self._sync = sync
        self._audit_log = audit_log

    async def snapshot(self) -> "Snapshot":
        snapshot: Snapshot = (await _exposition()).Snapshot(
            self._calls.snapshot(),
            self._registry.statuses(),
            store_works=not self._sync.problem,
            waiting_rows=len(self._audit_log),
        )
        return snapshot

    async def packed(self) -> bytes:
        return await asyncio.to_thread((await self.snapshot()).packed)


def metrics_router(own: Metrics, gather: Gather | None = None) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    one_at_a_time = asyncio.Lock()

    @router.get("/metrics")
    async def metrics(request: Request, admin: Admin) -> Response:
        admit(request, admin, "The metrics need an admin's key as a bearer token.")
        async with one_at_a_time:
            found = (await _exposition()).OfWorkers(await gather()) if gather else await own.snapshot()
            return Response(await asyncio.to_thread(found.as_text), media_type=_CONTENT_TYPE)

    return router


async def _exposition() -> ModuleType:
    return await asyncio.to_thread(import_module, "regleta.admin.exposition")
