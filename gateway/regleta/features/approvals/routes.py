"""The admin API on the calls that wait for approval."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from regleta.admin.api import FOR_APPROVERS, Admin, Asked, Page, change_errors, page
from regleta.features.approvals.approvers import decide_as, list_as
from regleta.features.approvals.records import LONGEST_REASON, Approval, Listed

router = APIRouter(tags=["access"])


class DenialRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str | None = Field(None, max_length=LONGEST_REASON, description="The agent is told this")


@router.get("/approvals", response_model=Page[Approval], openapi_extra=FOR_APPROVERS)
async def list_approvals(admin: Admin, asked: Asked, state: Annotated[Listed, Query()] = "pending") -> Any:
    """Requests for approval, newest first. `approved` are those still unused, and `open` adds the pending."""
    return page(*await list_as(admin, asked.rows, state))


@router.post("/approvals/{id}/approve", responses=change_errors(404, 409), openapi_extra=FOR_APPROVERS)
async def approve(admin: Admin, id: str) -> Approval:
    """Let the call run once: now if it still waits, or else when its agent repeats it."""
    return await decide_as(admin, id, approve=True)


@router.post("/approvals/{id}/deny", responses=change_errors(404, 409), openapi_extra=FOR_APPROVERS)
async def deny(admin: Admin, id: str, denial: DenialRequest | None = None) -> Approval:
    """Refuse the call. An approval that has not been used yet can still be denied."""
    return await decide_as(admin, id, approve=False, reason=denial.reason if denial else None)
