"""Agents, their keys, and their calls that wait for approval."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from regleta import __version__
from regleta.admin.dependencies import Admin, Asked, Page, change_errors, page
from regleta.admin.reports import AgentReport, agent_reports
from regleta.store.approvals import Approval
from regleta.store.keys import Key

router = APIRouter(tags=["access"])


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: str
    expires: str | None = Field(None, description="An ISO date or time, or a span such as `30d`")
    label: str | None = Field(None, max_length=200)


@dataclass(frozen=True)
class IssuedKey(Key):
    """The only answer that ever holds the key."""

    key: str


@dataclass(frozen=True)
class Session:
    agent: str
    admin: bool
    open: bool
    version: str


@router.get("/session")
async def get_session(admin: Admin) -> Session:
    """Who is asking, whether they may make changes, and whether the gateway is open."""
    directory = admin.gateway.directory
    return Session(admin.by.name, directory.is_admin(admin.by), directory.is_open, __version__)


@router.get("/agents", response_model=Page[AgentReport])
async def list_agents(admin: Admin, asked: Asked) -> Any:
    """Each agent, with its table's settings and the warnings on its `deny` and `approve`."""
    gateway = admin.gateway
    return asked.of(
        await asyncio.to_thread(agent_reports, gateway.settings, gateway.directory, gateway.review)
    )


@router.get("/keys", response_model=Page[Key])
async def list_keys(admin: Admin, asked: Asked) -> Any:
    """The issued keys, newest first. Those in the config are not here."""
    return page(*await admin.keys(asked.rows))


@router.post("/keys", status_code=201, responses=change_errors())
async def issue_key(admin: Admin, wanted: KeyRequest) -> IssuedKey:
    """Issue a key for an agent that has a table, or for `admin`."""
    record, key = await admin.issue_key(wanted.agent, wanted.expires, wanted.label)
    return IssuedKey(**asdict(record), key=key)


@router.delete("/keys/{id}", responses=change_errors(404))
async def revoke_key(admin: Admin, id: str) -> Key:
    """Turn the key away from now on, and end its open requests."""
    return await admin.revoke_key(id)


@router.get("/approvals", response_model=Page[Approval])
async def list_approvals(
    admin: Admin, asked: Asked, state: Annotated[Literal["pending", "all"], Query()] = "pending"
) -> Any:
    """Requests for approval, newest first."""
    return page(*await admin.approvals(asked.rows, pending=state == "pending"))


@router.post("/approvals/{id}/approve", responses=change_errors(404, 409))
async def approve(admin: Admin, id: str) -> Approval:
    """Let the call run once: now if it still waits, or else when its agent repeats it."""
    return await admin.decide(id, approve=True)


@router.post("/approvals/{id}/deny", responses=change_errors(404, 409))
async def deny(admin: Admin, id: str) -> Approval:
    """Refuse the call. An approval that has not been used yet can still be denied."""
    return await admin.decide(id, approve=False)
