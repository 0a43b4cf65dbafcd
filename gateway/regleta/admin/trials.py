"""Trying a tool, a resource or a prompt."""

from typing import Any, Self

import anyio
from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from regleta.admin.dependencies import Admin, change_errors
from regleta.auth.authentication import CALLER
from regleta.runtime.trials import Method, Trial, cancel_on_hang_up

router = APIRouter(tags=["catalogue"])


class TrialRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: Method
    name: str = Field(description="A name, or a resource's URI")
    arguments: dict[str, Any] | None = None
    agent: str | None = Field(None, description="Whose call it is; by default, the caller's")

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        if self.method == "resources/read" and self.arguments:
            raise ValueError("a read takes no arguments; put them in its URI")
        if self.method == "prompts/get" and not all(type(v) is str for v in (self.arguments or {}).values()):
            raise ValueError("a prompt's arguments are strings")
        return self


@router.post("/trials", responses=change_errors(404))
async def run_trial(admin: Admin, wanted: TrialRequest, request: Request) -> Trial:
    """Make one call as an agent, with its policy, rate, approvals and scopes. Hanging up cancels it."""
    trial: Trial | None = None
    agent = admin.agent_to_try(wanted.agent, wanted.name)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel_on_hang_up, request.receive, tasks.cancel_scope)
        # Unlike a change, a call ends with its key.
        with admin.gateway.admission.watching(tasks.cancel_scope, request.scope[CALLER]):
            trial = await admin.try_as(agent, wanted.method, wanted.name, wanted.arguments or {})
        tasks.cancel_scope.cancel()
    if trial is None:
        raise HTTPException(
            403, "The key or token stopped being valid during the trial, which may have had its effect."
        )
    return trial
