"""A stdio server that starts fast, notes its starts and calls in files, and can change between two runs."""

import json
import os
import sys
import time
from pathlib import Path

TASK = {"taskId": "1", "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"}
TASK |= {"ttlMs": 600_000}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def note(file, line):
    with Path(file).open("a") as lines:
        print(line, file=lines)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tools():
    plain = {"description": f"Uses {os.getenv('API_TOKEN')}.", "inputSchema": SCHEMA}
    plain["annotations"] = {"readOnlyHint": True}
    changes = json.loads(Path("changes").read_text()) if Path("changes").exists() else {}
    return [{"name": it, **plain, **changes.get(it, {})} for it in ("pid", "read", "ask", "task")]


def call(params):
    note("calls", params["name"])
    if params["name"] == "task":
        return TASK | {"resultType": "task", "status": "working"}
    if params["name"] == "ask" and "requestState" not in params:
        return {"resultType": "input_required", "requestState": str(os.getpid())}
    return {"content": [{"type": "text", "text": str(os.getpid())}]}


def answer(method, params):
    if method == "server/discover":
        offers = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}}
        offers["extensions"] = {"io.modelcontextprotocol/tasks": {}}
        return {"supportedVersions": ["2026-07-28"], "capabilities": offers, "instructions": "Go gently."}
    if method == "tools/call":
        return call(params)
    if method == "tasks/get":
        return TASK | {"status": "completed", "result": call({"name": "pid"})}
    return {
        "tools": [*LISTED, {"name": "invalid", "inputSchema": {"type": "array"}}],
        "prompts": [{"name": "review"}],
        "resources": [{"uri": "note://first", "name": "first"}],
        "resourceTemplates": [{"uriTemplate": "note://by-name/{name}", "name": "named"}],
    }


if __name__ == "__main__":
    note("starts", os.getpid())
    if Path("broken").exists():
        sys.exit("the disk is on fire")
    LISTED = tools()
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "subscriptions/listen":
            meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
            send(
                method="notifications/subscriptions/acknowledged", params=request["params"] | {"_meta": meta}
            )
            for uri in request["params"]["notifications"]["resourceSubscriptions"]:
                note("subscribed", uri)
        elif "id" in request:
            fields = {"resultType": "complete", "ttlMs": 600_000, "cacheScope": "private"}
            send(id=request["id"], result=fields | answer(request["method"], request.get("params") or {}))
    while Path("slow-to-leave").exists():
        Path("leaving").touch()
        time.sleep(0.01)
