"""The frame of the admin API: who may use it, its pages and its errors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from regleta.admin.administration import Administration
from regleta.admin.direct_calls import Problem
from regleta.admin.queries import Paging
from regleta.calls import ANONYMOUS, current_caller
from regleta.catalogue import page_of

API_PREFIX = "/admin/api"
FOR_APPROVERS = {"x-approvers": True}
"""The `openapi_extra` of a route that also lets in a caller with `approves`."""

Item = TypeVar("Item")

_MEANINGS = {
    400: "The cursor is not one that the gateway gave, or the body is not JSON",
    401: "The key is missing or not valid",
    403: "The agent may not do this, or the Origin is not allowed",
    404: "What is named does not exist",
    408: "The body did not arrive in time",
    409: "What the change is about has changed meanwhile",
    413: "The body is too large",
    415: "The body is not sent as application/json",
    421: "The Host is not allowed",
    422: "A value is wrong",
    429: "The key is not valid, and too many wrong ones have come from this address",
    500: "The gateway failed, and its log says why",
    503: "The store or the token's issuer cannot be used, or this process has missed a reload",
}


class Page(BaseModel, Generic[Item]):
    items: Sequence[Item]
    next: str | None


@dataclass(frozen=True)
class _Asked:
    limit: int
    cursor: str | None

    @property
    def rows(self) -> Paging:
        return Paging(self.limit, self.cursor)

    def of(
        self, items: Sequence[Any], present: Callable[[Any], object] = lambda item: item
    ) -> dict[str, Any]:
        found, cursor = page_of(items, attrgetter("name"), self.cursor, self.limit)
        return page(list(map(present, found)), cursor)


def page(items: Sequence[Any], cursor: str | None) -> dict[str, Any]:
    return {"items": items, "next": cursor}


def admit(request: Request, admin: Administration, without_key: str) -> None:
    """Let in an admin, an approver where the route says so, or anyone who only reads from an open gateway."""
    if request.method == "GET" and admin.registry.agents.may_inspect(admin.caller):
        return
    if admin.name == ANONYMOUS.name:
        raise HTTPException(401, without_key)
    for_approvers = getattr(request.scope.get("route"), "openapi_extra", None) == FOR_APPROVERS
    require = admin.require_approver if for_approvers else admin.require_admin
    require("request", f"{request.method} {request.url.path}")


async def _asked(
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: Annotated[str | None, Query(description="`next` from the page before")] = None,
) -> _Asked:
    return _Asked(limit, cursor)


async def _administration(request: Request) -> Administration:
    admin: Administration = request.app.state.administration(current_caller())
    return admin


Asked = Annotated[_Asked, Depends(_asked)]
Admin = Annotated[Administration, Depends(_administration)]


@dataclass(frozen=True)
class Error:
    """Its `code` is the HTTP status."""

    error: Problem


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """By reference, as FastAPI would build a `model` anew for each status of each route."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}}
    return {status: {"content": content, "description": _MEANINGS[status]} for status in statuses}


def change_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a request that may have a body."""
    return errors(408, 413, 415, *statuses)


def admin_router(parts: Iterable[APIRouter]) -> APIRouter:
    """Include it under `API_PREFIX`. Given no prefix, FastAPI builds every route once more to check it."""
    # It only describes the key, which the middleware has checked already.
    bearer = HTTPBearer(
        scheme_name="key",
        description="An admin's key or token, or with `x-approvers` an approver's. "
        "While the gateway is open, GET needs none.",
        auto_error=False,
    )
    failures = errors(400, 401, 403, 421, 422, 429, 500, 503)
    failures[500] = {"model": Error, "description": _MEANINGS[500]}  # Defines what the others refer to.
    router = APIRouter(
        dependencies=[Depends(bearer), Depends(_admit)],
        responses=failures,
        generate_unique_id_function=attrgetter("name"),
    )
    router.add_api_route("/openapi.json", _openapi, include_in_schema=False)
    for part in parts:
        router.include_router(part)
    return router


async def _admit(request: Request, admin: Admin) -> None:
    advice = "Set admin_key, or run `regleta keys create admin`."
    admit(request, admin, f"This needs an admin's key as a bearer token. {advice}")


async def _openapi(request: Request) -> Any:
    return request.app.openapi()
