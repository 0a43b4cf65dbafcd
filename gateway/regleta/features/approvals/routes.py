"""The admin API on the calls that wait for approval."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from regleta.admin.api import Admin, Asked, Page, change_errors, page
from regleta.features.approvals import records
from regleta.features.approvals.records import Approval

router = APIRouter(tags=["access"])


@router.get("/approvals", response_model=Page[Approval])
async def list_approvals(
    admin: Admin, asked: Asked, state: Annotated[Literal["pending", "all"], Query()] = "pending"
) -> Any:
    """Requests for approval, newest first."""
    return page(*await admin.store.read(records.page, asked.rows, pending=state == "pending"))


@router.post("/approvals/{id}/approve", responses=change_errors(404, 409))
async def approve(admin: Admin, id: str) -> Approval:
    """Let the call run once: now if it still waits, or else when its agent repeats it."""
    return await records.decide_as(admin, id, approve=True)


@router.post("/approvals/{id}/deny", responses=change_errors(404, 409))
async def deny(admin: Admin, id: str) -> Approval:
    """Refuse the call. An approval that has not been used yet can still be denied."""
    return await records.decide_as(admin, id, approve=False)
