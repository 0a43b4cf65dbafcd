"""The admin API: who may use it, and its parts."""

from typing import Any

from fastapi import APIRouter, Depends, HTTPException, Request

from regleta.admin import access, audit, catalogue
from regleta.admin.dependencies import Admin
from regleta.calls import ANONYMOUS


def admin_router() -> APIRouter:
    router = APIRouter(prefix="/admin/api", dependencies=[Depends(_admit)])
    router.add_api_route("/openapi.json", _openapi, include_in_schema=False)
    for part in (catalogue, access, audit):
        router.include_router(part.router)
    return router


async def _admit(request: Request, admin: Admin) -> None:
    reads = request.method == "GET"
    if reads and admin.gateway.directory.may_inspect(admin.by):
        return
    if admin.by.name == ANONYMOUS.name:
        raise HTTPException(
            401,
            "This needs an admin's key as a bearer token. Set admin_key, or run `regleta keys create admin`.",
        )
    admin.require_admin("request", f"{request.method} {request.url.path}")


async def _openapi(request: Request) -> Any:
    return request.app.openapi()
