"""What is mounted and what it offers; restarts and reloads."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from regleta.admin.dependencies import Admin, Asked, Page
from regleta.mounts.offer import Kind
from regleta.runtime import MountReport, PluginReport
from regleta.runtime.reloading import Reloaded
from regleta.store.pins import Pin

router = APIRouter(tags=["catalogue"])


class Offered(BaseModel):
    """A definition as agents are listed it, and the mount that it comes from."""

    model_config = ConfigDict(extra="allow")

    name: str
    mount: str


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    digest: str | None = None


@router.get("/plugins", response_model=Page[PluginReport])
async def plugins(admin: Admin, asked: Asked) -> Any:
    """Every installed plugin, mounted or not."""
    return asked.of(admin.gateway.plugin_reports())


@router.get("/mounts", response_model=Page[MountReport])
async def mounts(admin: Admin, asked: Asked) -> Any:
    """Every mount, in mount order."""
    return asked.of(admin.gateway.reports())


@router.get("/tools", response_model=Page[Offered])
async def tools(admin: Admin, asked: Asked) -> Any:
    return _offered(admin, asked, Kind.TOOL)


@router.get("/resources", response_model=Page[Offered])
async def resources(admin: Admin, asked: Asked) -> Any:
    """Resources, which have a `uri`, and then templates, which have a `uriTemplate`."""
    return _offered(admin, asked, Kind.RESOURCE, Kind.TEMPLATE)


@router.get("/prompts", response_model=Page[Offered])
async def prompts(admin: Admin, asked: Asked) -> Any:
    return _offered(admin, asked, Kind.PROMPT)


@router.post("/reload")
async def reload(admin: Admin) -> Reloaded:
    """Apply the config file as it is now. If it is wrong, the running config stays and this says why."""
    return await admin.reload()


@router.post("/mounts/{name}/restart")
async def restart(admin: Admin, name: str) -> MountReport:
    """End the mount's server, once its calls have finished, and start it again."""
    return await admin.restart(name)


@router.get("/pins", response_model=Page[Pin])
async def pins(admin: Admin, asked: Asked) -> Any:
    """The tools that pinned mounts withhold, each with its difference."""
    return asked.of(await admin.pins())


@router.post("/pins/{tool:path}/accept")
async def accept_pin(admin: Admin, tool: str, seen: Acceptance | None = None) -> Pin:
    """Serve the tool as it is now. With its `digest`, only if it has not changed since it was listed."""
    return await admin.accept_pin(tool, seen.digest if seen else None)


def _offered(admin: Admin, asked: Asked, *kinds: Kind) -> dict[str, Any]:
    entries = [entry for kind in kinds for entry in admin.gateway.catalogue.entries[kind].values()]
    return asked.of(entries, lambda entry: entry.definition | {"mount": entry.mount})
