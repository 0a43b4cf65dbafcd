"""The admin API: who may use it, and its parts."""

from operator import attrgetter
from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.security import HTTPBearer

from regleta.admin import API_PREFIX, access, audit, catalogue, mounts, trials
from regleta.admin.dependencies import Admin, admit, errors


def admin_router() -> APIRouter:
    # It only describes the key, which the guard has checked already.
    bearer = HTTPBearer(
        scheme_name="key",
        description="An admin's key or token. While the gateway is open, GET needs none.",
        auto_error=False,
    )
    router = APIRouter(
        prefix=API_PREFIX,
        dependencies=[Depends(bearer), Depends(_admit)],
        responses=errors(400, 401, 403, 421, 422, 429, 500, 503),
        generate_unique_id_function=attrgetter("name"),
    )
    router.add_api_route("/openapi.json", _openapi, include_in_schema=False)
    for part in (mounts, catalogue, trials, access, audit):
        router.include_router(part.router)
    return router


async def _admit(request: Request, admin: Admin) -> None:
    advice = "Set admin_key, or run `regleta keys create admin`."
    admit(request, admin, f"This needs an admin's key as a bearer token. {advice}")


async def _openapi(request: Request) -> Any:
    return request.app.openapi()
