"""`/metrics`, for whoever may read the admin API."""

import asyncio
from importlib import import_module

from fastapi import APIRouter, Request, Response

from regleta.admin.dependencies import Admin, admit
from regleta.runtime import Gateway

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_router(gateway: Gateway) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    one_at_a_time = asyncio.Lock()

    @router.get("/metrics")
    async def metrics(request: Request, admin: Admin) -> Response:
        admit(request, admin, "The metrics need an admin's key as a bearer token.")
        async with one_at_a_time:
            # Start-up does not pay for this import, nor does the event loop.
            exposition = await asyncio.to_thread(import_module, "regleta.admin.exposition")
            figures = exposition.Figures(
                gateway.steps.meter.snapshot(),
                gateway.statuses(),
                store_works=not gateway.upkeep.problem,
                waiting_rows=len(gateway.steps.audit_log),
            )
            return Response(await asyncio.to_thread(figures.as_text), media_type=_CONTENT_TYPE)

    return router
