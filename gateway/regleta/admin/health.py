"""`/health` says that the process answers; `/ready`, whether to send it traffic."""

import time
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from regleta.calls import current_agent
from regleta.runtime import Gateway

# After this long, a mount that is still starting no longer keeps traffic from the others.
STARTING_PATIENCE = 5


def health_router(gateway: Gateway) -> APIRouter:
    router = APIRouter(tags=["health"])
    patient_until = time.monotonic() + STARTING_PATIENCE

    @router.head("/health", include_in_schema=False)
    @router.get("/health")
    async def health() -> dict[str, str]:
        """Always open."""
        return {"status": "ok"}

    @router.head("/ready", include_in_schema=False)
    @router.get("/ready", responses={503: {"description": "Starting, stopping, or unable to work"}})
    async def ready() -> JSONResponse:
        """Admins also get the state of the store and of each mount."""
        states = {mount.state for mount in gateway.statuses()} - {"disabled"}
        if gateway.closing:
            status = "stopping"
        elif "starting" in states and time.monotonic() < patient_until:
            status = "starting"
        elif gateway.upkeep.problem:
            status = "failed"
        elif states <= {"ready"}:
            status = "ready"
        else:
            status = "degraded" if "ready" in states else "failed"
        body: dict[str, Any] = {"status": status}
        if gateway.directory.may_inspect(current_agent()):
            body["store"] = {
                "state": "failed" if gateway.upkeep.problem else "ready",
                "error": gateway.upkeep.problem,
            }
            body["mounts"] = [{"name": r.name, "state": r.state, "error": r.error} for r in gateway.reports()]
        return JSONResponse(body, 200 if status in ("ready", "degraded") else 503)

    return router
