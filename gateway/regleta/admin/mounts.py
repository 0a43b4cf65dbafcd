"""What is mounted; restarts, reloads and pins."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from regleta.admin.dependencies import Admin, Asked, Page, change_errors
from regleta.admin.reports import MountReport, PluginReport
from regleta.features.pins.records import Pin
from regleta.runtime.reloading import Reloaded

router = APIRouter(tags=["mounts"])


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    digest: str | None = None


@router.get("/plugins", response_model=Page[PluginReport])
async def list_plugins(admin: Admin, asked: Asked) -> Any:
    """Every installed plugin, mounted or not, with the JSON Schema of its settings if it has one."""
    return asked.of(await admin.gateway.plugin_reports())


@router.get("/mounts", response_model=Page[MountReport])
async def list_mounts(admin: Admin, asked: Asked) -> Any:
    """Every mount, in mount order. Its `config` has the keys that were set, with secrets masked."""
    return asked.of(admin.gateway.reports())


@router.post("/reload", responses=change_errors())
async def reload(admin: Admin) -> Reloaded:
    """Apply the config file as it is now. If it is wrong, the running config stays and this says why."""
    return await admin.reload()


@router.post("/mounts/{name}/restart", responses=change_errors(404))
async def restart_mount(admin: Admin, name: str) -> MountReport:
    """End the mount's server, once its calls have finished, and start it again."""
    return await admin.restart(name)


@router.get("/pins", response_model=Page[Pin])
async def list_pins(admin: Admin, asked: Asked) -> Any:
    """The tools that pinned mounts withhold, each with its difference."""
    return asked.of(await admin.pins())


@router.post("/pins/{tool:path}/accept", responses=change_errors(404, 409))
async def accept_pin(admin: Admin, tool: str, seen: Acceptance | None = None) -> Pin:
    """Serve the tool as it is now. With its `digest`, only if it has not changed since it was listed."""
    return await admin.accept_pin(tool, seen.digest if seen else None)
