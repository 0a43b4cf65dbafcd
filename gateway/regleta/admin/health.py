"""`/health` says that the process answers; `/ready`, whether to send it traffic."""

import time
from operator import attrgetter
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from regleta.admin.dependencies import errors
from regleta.admin.reports import error_of
from regleta.calls import current_agent
from regleta.hookspecs import MountState
from regleta.runtime.gateway import Gateway

# After this long, a mount that is still starting no longer keeps traffic from the others.
STARTING_PATIENCE = 5


Status = Literal["ready", "degraded", "starting", "failed", "stopping"]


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


def health_router(gateway: Gateway) -> APIRouter:
    router = APIRouter(tags=["health"], generate_unique_id_function=attrgetter("name"))
    patient_until = time.monotonic() + STARTING_PATIENCE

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
        statuses, problem = gateway.statuses(), gateway.upkeep.problem
        redis_problem = gateway.replicas.problem if gateway.replicas else None
        refusing = gateway.upkeep.withdrawals.problem
        states = {mount.state for mount in statuses} - {"disabled"}
        status: Status
        if gateway.closing:
            status = "stopping"
        elif "starting" in states and time.monotonic() < patient_until:
            status = "starting"
        elif unready := gateway.required.unready:
            status = "starting" if all(mount.state == "starting" for mount in unready) else "failed"
        elif problem or redis_problem or refusing:
            status = "failed"
        elif states <= {"ready"}:
            status = "degraded" if gateway.config_problem else "ready"
        else:
            status = "degraded" if "ready" in states else "failed"
        body = Readiness(status=status)
        if gateway.directory.may_inspect(current_agent()):
            body.store = _health_with(problem)
            if gateway.replicas:
                body.redis = _health_with(redis_problem)
            if config_problem := " ".join(filter(None, (refusing, gateway.config_problem))):
                body.config = _health_with(config_problem)
            if names := ", ".join(mount.name for mount in gateway.required.unready):
                body.required = _health_with(f"A required mount is not ready: {names}.")
            body.mounts = [
                MountHealth(
                    name=name,
                    state=state,
                    error=error_of(gateway.mounts[name], gateway.catalogue, gateway.secrets),
                )
                for name, state in statuses
            ]
        response.status_code = 200 if status in ("ready", "degraded") else 503
        return body

    return router


def _health_with(problem: str | None) -> StoreHealth:
    return StoreHealth(state="failed" if problem else "ready", error=problem)
