"""`/openai/...`: the calling agent's tools as OpenAI functions, for programs that do not speak MCP."""

from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import anyio
import pydantic_core
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from regleta.admin.direct_calls import cancel_on_hang_up
from regleta.calls import current_caller
from regleta.pipeline.steps import Pipeline
from regleta.transports.messages import BadMessage, json_of, read_body

if TYPE_CHECKING:
    from regleta.features.openai_routes.functions import Functions


def openai_router(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(prefix="/openai", include_in_schema=False)

    @cache
    def functions() -> "Functions":
        from regleta.features.openai_routes.functions import Functions

        return Functions(pipeline)

    @router.get("/tools")
    async def tools(api: Literal["responses", "chat"] = "responses") -> Response:
        await pipeline.prepare(current_caller())
        toolbox = functions().toolbox(current_caller())
        definitions, not_strict = await anyio.to_thread.run_sync(toolbox.export, api)
        return await anyio.to_thread.run_sync(_response, {"tools": definitions, "not_strict": not_strict})

    @router.post("/call")
    async def call(request: Request) -> Response:
        try:
            body = await read_body(dict(request.scope["headers"]), request.receive)
            item = json_of(body, request.headers.get("content-type", ""))
        except BadMessage as error:
            raise HTTPException(error.status, str(error)) from None
        except ClientDisconnect:
            return Response(status_code=400)
        answer = None
        wanted = functions().request(item)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_on_hang_up, request.receive, tasks.cancel_scope)
            answer = await functions().answer(current_caller(), wanted)
            tasks.cancel_scope.cancel()
        return _response(answer)

    return router


def _response(content: Any) -> Response:
    body = pydantic_core.to_json(content, inf_nan_mode="null")
    # Each agent is answered differently.
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})
