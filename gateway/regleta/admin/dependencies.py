"""What the admin API's routes are handed: the caller's `Administration`, and the page that is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from pydantic import BaseModel

from regleta.admin.administration import Administration
from regleta.admin.queries import Paging
from regleta.calls import ANONYMOUS, current_agent
from regleta.catalogue import page_of
from regleta.runtime.trials import Problem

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
    """Let in an admin, or anyone who only reads from an open gateway."""
    if request.method == "GET" and admin.gateway.directory.may_inspect(admin.by):
        return
    if admin.by.name == ANONYMOUS.name:
        raise HTTPException(401, without_key)
    admin.require_admin("request", f"{request.method} {request.url.path}")


async def _asked(
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    cursor: Annotated[str | None, Query(description="`next` from the page before")] = None,
) -> _Asked:
    return _Asked(limit, cursor)


async def _administration(request: Request) -> Administration:
    return Administration(request.app.state.gateway, current_agent())


Asked = Annotated[_Asked, Depends(_asked)]
Admin = Annotated[Administration, Depends(_administration)]


@dataclass(frozen=True)
class Error:
    """Its `code` is the HTTP status."""

    error: Problem


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": _MEANINGS[status]} for status in statuses}


def change_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a request that may have a body."""
    return errors(408, 413, 415, *statuses)
