"""A server with the tasks extension: the tools that the conformance suite asks for, and a few more.

It knows nothing of Regleta. As a program it serves on stdio.
"""

import asyncio
import os
import secrets
from datetime import UTC, datetime
from itertools import count

from mcp import MCPError, Method, types
from mcp.server.extension import Extension
from mcp.server.mcpserver import MCPServer

TASKS = "io.modelcontextprotocol/tasks"
PLUGIN = "from tests.support.jobs import build_server\ndef regleta_server(): return build_server()"
OPTIONAL = ("slow_compute", "protocol_error_job")
REQUIRED = ("failing_job", "confirm_delete", "multi_input", "test_tool_with_task", "scripted")


class TaskParams(types.RequestParams):
    task_id: str
    input_responses: dict | None = None


class Answer(types.Result, extra="allow"):
    pass


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def question(message):
    form = {"type": "object", "properties": {"name": {"type": "string"}}}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": form}}


class Jobs(Extension):
    identifier = TASKS

    def __init__(self, new_id=secrets.token_hex):
        self._new_id, self._tasks, self._timers = new_id, {}, {}

    def methods(self):
        handlers = {"tasks/get": self._get, "tasks/update": self._update, "tasks/cancel": self._cancel}
        return [
            Method(name, TaskParams, Answer, name_param="taskId").server_binding(handler)
            for name, handler in handlers.items()
        ]

    async def intercept_tool_call(self, params, ctx, call_next):
        name, given = params.name, params.arguments or {}
        if name == "statuses":
            return text(" ".join(task["status"] for task in self._tasks.values()), resultType="complete")
        if name not in REQUIRED and not (name in OPTIONAL and _declares(ctx)):
            return await call_next(ctx)
        _require(ctx)
        if name == "test_tool_with_task" and not params.input_responses:
            return {"resultType": "input_required", "inputRequests": {"user_name": question("Your name?")}}
        now = datetime.now(UTC).isoformat()
        task = {"taskId": self._new_id(), "status": "working", "createdAt": now, "lastUpdatedAt": now}
        task |= {"ttlMs": 600_000, "pollIntervalMs": 20}
        self._tasks[task["taskId"]] = task
        # The suite's short waits are cut shorter, and its long ones are there to be cancelled.
        seconds = given.get("seconds", 0)
        self._timers[task["taskId"]] = asyncio.get_running_loop().call_later(
            seconds if seconds >= 10 else seconds / 50, task.update, _next_state(params)
        )
        return task | {"resultType": "task"}

    def _find(self, ctx, params):
        _require(ctx)
        if params.task_id not in self._tasks:
            raise MCPError(types.INVALID_PARAMS, "No such task.")
        return self._tasks[params.task_id]

    async def _get(self, ctx, params):
        return Answer(**self._find(ctx, params))

    async def _update(self, ctx, params):
        task = self._find(ctx, params)
        if waiting := task.get("inputRequests"):
            for key in params.input_responses:
                waiting.pop(key, None)
            if not waiting:
                del task["inputRequests"]
                task.update(status="completed", result=text(f"Answered: {params.input_responses}"))
        return Answer()

    async def _cancel(self, ctx, params):
        task = self._find(ctx, params)
        if task["status"] in ("working", "input_required"):
            self._timers[params.task_id].cancel()
            task["status"] = "cancelled"
        return Answer()


def _next_state(params):
    match params.name:
        case "scripted":
            return params.arguments["state"]
        case "failing_job":
            return {"status": "completed", "result": text("It failed.", isError=True)}
        case "protocol_error_job":
            return {"status": "failed", "error": {"code": types.INTERNAL_ERROR, "message": "It crashed."}}
        case "confirm_delete":
            return {"status": "input_required", "inputRequests": {"sure": question("Delete it?")}}
        case "multi_input":
            return {"status": "input_required", "inputRequests": {it: question(it) for it in "ab"}}
        case "test_tool_with_task":
            return {
                "status": "completed",
                "result": text(params.input_responses["user_name"].content["name"]),
            }
    return {"status": "completed", "result": text(f"Computed in {os.getpid()}.")}


def _declares(ctx):
    capabilities = ctx.session.client_capabilities
    return TASKS in ((capabilities and capabilities.extensions) or ())


def _require(ctx):
    if not _declares(ctx):
        wanted = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "It needs tasks.", wanted)


def add_tools(server):
    @server.tool()
    async def greet(name: str):
        """Answers at once."""
        return f"Hello, {name}!"

    async def job(seconds: float = 0, label: str = "", filename: str = "", state: dict | None = None):
        """Runs as a task if it can."""
        return "Computed at once."

    for name in (*OPTIONAL, *REQUIRED, "statuses"):
        server.add_tool(job, name)


def build_server(*, counts=False):
    """One that `counts` gives its tasks the ids 0, 1, 2 and so on."""
    numbers = map(str, count())
    server = MCPServer("jobs", extensions=[Jobs(numbers.__next__) if counts else Jobs()], log_level=None)
    add_tools(server)
    return server


if __name__ == "__main__":
    build_server().run()
