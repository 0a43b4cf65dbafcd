"""A stdio server whose one tool evaluates Python, to show what a sandbox lets it do."""

import json
import sys

MODULES = ("os", "pathlib", "resource", "socket", "sqlite3", "ssl", "subprocess", "tempfile")
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "evaluating", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "eval", "inputSchema": {"type": "object"}}]},
}


def evaluate(code):
    try:
        value = eval(code, {name: __import__(name) for name in MODULES})
    except Exception as error:
        value = type(error).__name__
    return {"content": [], "structuredContent": {"v": value}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            answer = {"result": evaluate(request["params"]["arguments"]["code"])}
        elif request["method"] in RESULTS:
            answer = {"result": RESULTS[request["method"]]}
        else:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}, default=str), flush=True)
