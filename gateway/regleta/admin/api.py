"""The admin API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict

from regleta.calls import ANONYMOUS, current_agent
from regleta.catalogue import Entry
from regleta.catalogue.paging import InvalidCursor, page_of
from regleta.errors import ConfigError, quoted, suggestion
from regleta.mounts.offer import Kind
from regleta.runtime import Gateway, MountReport, PluginReport, reloading

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: Sequence[Item]
    next: str | None


class Offered(BaseModel):
    """A definition as agents are listed it, and the mount that it comes from."""

    model_config = ConfigDict(extra="allow")

    name: str
    mount: str


@dataclass
class _Paging:
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
    cursor: str | None = None

    def of(
        self, items: Sequence[Any], present: Callable[[Any], object] = lambda item: item
    ) -> dict[str, Any]:
        try:
            page, cursor = page_of(items, attrgetter("name"), self.cursor, self.limit)
        except InvalidCursor as error:
            raise HTTPException(400, str(error)) from None
        return {"items": list(map(present, page)), "next": cursor}


Paging = Annotated[_Paging, Depends()]


def admin_router(gateway: Gateway) -> APIRouter:
    async def may_inspect() -> None:
        if not gateway.directory.is_open:
            await may_change()

    async def may_change() -> None:
        agent = current_agent()
        if agent.name == ANONYMOUS.name:
            raise HTTPException(
                401, "This needs an admin's key. Set admin_key, and send it as a bearer token."
            )
        if not gateway.directory.is_admin(agent):
            raise HTTPException(403, f"The agent {agent.name!r} is not an admin.")

    def offered(paging: _Paging, *kinds: Kind) -> dict[str, Any]:
        entries = [entry for kind in kinds for entry in gateway.catalogue.entries[kind].values()]
        return paging.of(entries, _with_mount)

    router = APIRouter(prefix="/admin/api", tags=["admin"], dependencies=[Depends(may_inspect)])

    @router.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Any:
        return request.app.openapi()

    @router.get("/plugins", response_model=Page[PluginReport])
    async def plugins(paging: Paging) -> Any:
        """Every installed plugin, mounted or not."""
        return paging.of(gateway.plugin_reports())

    @router.get("/mounts", response_model=Page[MountReport])
    async def mounts(paging: Paging) -> Any:
        """Every mount, in mount order."""
        return paging.of(gateway.reports())

    @router.get("/tools", response_model=Page[Offered])
    async def tools(paging: Paging) -> Any:
        return offered(paging, Kind.TOOL)

    @router.get("/resources", response_model=Page[Offered])
    async def resources(paging: Paging) -> Any:
        """Resources, which have a `uri`, and then templates, which have a `uriTemplate`."""
        return offered(paging, Kind.RESOURCE, Kind.TEMPLATE)

    @router.get("/prompts", response_model=Page[Offered])
    async def prompts(paging: Paging) -> Any:
        return offered(paging, Kind.PROMPT)

    @router.post("/reload", dependencies=[Depends(may_change)])
    async def reload() -> reloading.Reloaded:
        """Apply the config file as it is now. If it is wrong, the running config stays and this says why."""
        try:
            return await reloading.reload(gateway)
        except ConfigError as error:
            raise HTTPException(422, str(error)) from None

    @router.post("/mounts/{name}/restart", dependencies=[Depends(may_change)])
    async def restart(name: str) -> MountReport:
        """End the mount's server, once its calls have finished, and start it again."""
        await reloading.restart(gateway, name)
        for report in gateway.reports():
            if report.name == name:
                return report
        raise HTTPException(404, f"There is no mount {quoted(name)}.{suggestion(name, gateway.mounts)}")

    return router


def _with_mount(entry: Entry) -> dict[str, Any]:
    return entry.definition | {"mount": entry.mount}
