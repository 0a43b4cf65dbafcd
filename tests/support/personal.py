"""A stdio server whose tools depend on its TOKEN, which is `ROLE-NAME-...`."""

import json
import os
import sys

TOKEN = os.environ["TOKEN"]
ROLE = TOKEN.partition("-")[0]


def tool(name, description, read_only=True):
    marks = {"readOnlyHint": read_only}
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, "annotations": marks}


def notify(what, **params):
    print(json.dumps({"jsonrpc": "2.0", "method": f"notifications/{what}", "params": params}), flush=True)


def answer(method, params):
    if method == "initialize":
        about = {"name": "personal", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}, "resources": {"subscribe": True}},
            "serverInfo": about,
        }
    if method == "tools/list":
        extra = [tool("purge", "Erase every deal.", False)] if ROLE == "boss" else []
        return {"tools": [tool("whoami", "Say whose account this is."), *extra]}
    if method.endswith("/list"):
        return {"resources": [{"uri": "deals://mine", "name": "mine"}], "resourceTemplates": []}
    if method.endswith("subscribe"):
        if method == "resources/subscribe":
            notify("resources/updated", uri=params["uri"])
        return {}
    if progress := params.get("_meta", {}).get("progressToken"):
        notify("progress", progressToken=progress, progress=1, message=f"{TOKEN} {os.getenv('API_SECRET')}")
    said = {"name": TOKEN.split("-")[1], "pid": os.getpid(), "token": TOKEN}
    return {"content": [{"type": "text", "text": json.dumps(said)}]}


if __name__ == "__main__":
    print(f"Starting with {TOKEN}", file=sys.stderr, flush=True)
    if ROLE == "wrong":
        sys.exit(1)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = answer(request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
