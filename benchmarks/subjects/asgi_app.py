# mypy: disable-error-code="import-not-found"
"""`greet` with no protocol at all, as the floor: it reads JSON and writes JSON, and checks nothing."""

import json
import sys
from typing import Any

import tuning


async def app(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] != "http":
        return
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body", False)
    if not body:
        return
    request = json.loads(body)
    text = f"Hello, {request['params']['arguments']['name']}! Welcome to the HRM MCP Server."
    result = {"content": [{"type": "text", "text": text}], "structuredContent": {"result": text}}
    answer = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    tuning.run(app, int(sys.argv[1]))
