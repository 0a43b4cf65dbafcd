"""The admin API on the tools that pins withhold."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from regleta.admin.api import Admin, Asked, Page, change_errors
from regleta.features.pins import records
from regleta.features.pins.records import Pin

router = APIRouter(tags=["mounts"])


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    digest: str | None = None


@router.get("/pins", response_model=Page[Pin])
async def list_pins(admin: Admin, asked: Asked) -> Any:
    """The tools that pinned mounts withhold, each with its difference."""
    return asked.of(await records.withheld_for(admin))


@router.post("/pins/{tool:path}/accept", responses=change_errors(404, 409))
async def accept_pin(admin: Admin, tool: str, seen: Acceptance | None = None) -> Pin:
    """Serve the tool as it is now. With its `digest`, only if it has not changed since it was listed."""
    return await records.accept_as(admin, tool, seen.digest if seen else None)
