"""`/metrics`, for whoever may read the admin API."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response

from regleta.admin.dependencies import Admin, admit
from regleta.runtime.gateway import Gateway

if TYPE_CHECKING:
    from regleta.admin.exposition import Figures

Gather = Callable[[], Awaitable[dict[int, bytes]]]
"""Gives each worker's `own_figures`, by its number."""

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_router(gateway: Gateway, gather: Gather | None = None) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    one_at_a_time = asyncio.Lock()

    @router.get("/metrics")
    async def metrics(request: Request, admin: Admin) -> Response:
        admit(request, admin, "The metrics need an admin's key as a bearer token.")
        async with one_at_a_time:
            figures = (await _exposition()).OfWorkers(await gather()) if gather else await _figures(gateway)
            return Response(await asyncio.to_thread(figures.as_text), media_type=_CONTENT_TYPE)

    return router


async def own_figures(gateway: Gateway) -> bytes:
    return await asyncio.to_thread((await _figures(gateway)).packed)


async def _figures(gateway: Gateway) -> "Figures":
    figures: Figures = (await _exposition()).Figures(
        gateway.steps.meter.snapshot(),
        gateway.statuses(),
        store_works=not gateway.upkeep.problem,
        waiting_rows=len(gateway.steps.audit_log),
    )
    return figures


async def _exposition() -> ModuleType:
    """Start-up does not pay for this import, nor does the event loop."""
    return await asyncio.to_thread(import_module, "regleta.admin.exposition")
