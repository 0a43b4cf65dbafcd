"""A stdio server that lists tools.json as it is written, and answers a call with the tool's name."""

import json
import sys
from pathlib import Path


def result_of(method, params):
    if method == "initialize":
        about = {"name": "listing", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": json.loads(Path("tools.json").read_bytes())}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": f"ran {params['name']}"}]}
    return {} if method == "ping" else None


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = result_of(message["method"], message.get("params"))
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            answer = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer), flush=True)
