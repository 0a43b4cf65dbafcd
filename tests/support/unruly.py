"""An older MCP server that misbehaves as those in the field do, which no SDK can be made to.

Run it with quirks as its arguments. It serves stdio; `unruly_http` serves the same on HTTP.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from queue import Queue

ODD_NAMES = ["a__b", "a b", "a:b", "a_b", "long" * 20]
QUESTION = {"type": "object", "properties": {"colour": {"type": "string"}}}


class Unruly:
    def __init__(self, quirks):
        self.quirks = quirks
        self.memory = None
        self.running = self.peak = 0
        self.question_ids = count(1000)
        self.answers = {}

    def handle(self, message, send, headers=None):
        method, params = message.get("method"), message.get("params", {})
        if method is None:
            self.answers[message["id"]].put(message)
        elif method == "server/discover" and "crashes-on-discover" in self.quirks:
            os._exit(1)
        elif "id" in message and f"ignores-{method.removeprefix('server/')}" not in self.quirks:
            send({"jsonrpc": "2.0", "id": message["id"], **self.answer(method, params, send, headers)})

    def answer(self, method, params, send, headers):
        if method == "initialize":
            self.client = params["clientInfo"]
            if "pings-first" in self.quirks:
                self.answers["first"] = Queue()
                send({"jsonrpc": "2.0", "id": "first", "method": "ping"})
                self.answers["first"].get()
            wrong = {"io.modelcontextprotocol/ui": True}
            capabilities = {"tools": {}, "resources": {"subscribe": True}, "extensions": wrong}
            return {
                "result": {"protocolVersion": "2024-11-05", "capabilities": capabilities, "serverInfo": {}}
            }
        if method == "tools/list":
            cursor = params.get("cursor")
            if cursor == "" and "refuses-its-empty-cursor" in self.quirks:
                return {"error": {"code": -32602, "message": "Invalid cursor"}}
            return {
                "result": self.page(4 if cursor == "" and "empty-cursor" in self.quirks else int(cursor or 0))
            }
        if method == "resources/subscribe":
            send(
                {
                    "jsonrpc": "2.0",
                    "method": "notifications/message",
                    "params": {"level": "info", "data": params},
                }
            )
            return {"result": {}}
        if method == "resources/list":
            return {"error": {"code": -32603, "message": "not today"}}
        if method != "tools/call":
            return {"error": {"code": -32601, "message": "Method not found"}}
        self.request = {"meta": params.get("_meta"), "headers": headers, "client": self.client}
        name = params["name"]
        value = (
            name if name in ODD_NAMES else getattr(self, f"tool_{name}")(send, **params.get("arguments", {}))
        )
        if isinstance(value, dict) and "isError" in value:
            return {"result": value}
        return {
            "result": {
                "content": [{"type": "text", "text": "see the data"}],
                "structuredContent": {"v": value},
            }
        }

    def page(self, start):
        tools = [
            {"name": name[5:], "inputSchema": {"type": "object"}} for name in dir(self) if name[:5] == "tool_"
        ]
        tools += [{"name": name, "inputSchema": {}} for name in ODD_NAMES]
        tools.append({"name": "invalid", "inputSchema": {"type": "array"}})
        next(tool for tool in tools if tool["name"] == "fail")["outputSchema"] = QUESTION | {
            "required": ["colour"]
        }
        page = {"tools": tools[start : start + 4]}
        if start + 4 < len(tools) or "repeats-a-cursor" in self.quirks:
            page["nextCursor"] = str(start + 4 if start + 4 < len(tools) else 4)
        elif {"ends-with-empty-cursor", "refuses-its-empty-cursor"} & set(self.quirks):
            page["nextCursor"] = ""
        if start == 0 and "empty-cursor" in self.quirks:
            page["nextCursor"] = ""
        return page

    def tool_pid(self, send):
        return os.getpid()

    def tool_seen(self, send):
        return self.request | {"env": dict(os.environ), "cwd": str(Path.cwd())}

    def tool_remember(self, send, value=None):
        before, self.memory = self.memory, value or self.memory
        return before

    def tool_fail(self, send):
        return {"isError": True, "content": [{"type": "text", "text": "It went wrong."}]}

    def tool_big(self, send, stderr=0, size=0):
        print("x" * stderr, "last words", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
        return "é" * size

    def tool_half_emoji(self, send):
        return "cut \ud83d"

    def tool_crash(self, send):
        with Path("runs").open("a") as runs:
            runs.write("run\n")
        print("fatal: out of luck", file=sys.stderr, flush=True)
        os._exit(3)

    def tool_spawn(self, send):
        """One descendant that ignores SIGTERM, and one that has left the session and been orphaned."""
        stubborn = subprocess.Popen(["sh", "-c", "trap '' TERM; while :; do sleep 1; done"])
        detach = "setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $!"
        return [os.getpid(), stubborn.pid, int(subprocess.check_output(["sh", "-c", detach]))]

    def tool_hold(self, send, started="started", until="release", then=None):
        """Runs, cancelled or not, until the file `until` exists."""
        self.running += 1
        self.peak = max(self.peak, self.running)
        Path(started).touch()
        while not Path(until).exists():
            time.sleep(0.01)
        self.running -= 1
        return self.tool_ask(send) if then == "ask" else {"pid": os.getpid(), "peak": self.peak}

    def tool_linger(self, send):
        """Answers, and goes on working once the file `go-on` exists."""
        token = (self.request["meta"] or {}).get("progressToken")

        def go_on():
            while not Path("go-on").exists():
                time.sleep(0.01)
            late = {"progressToken": token, "progress": 1, "message": "late"}
            send({"jsonrpc": "2.0", "method": "notifications/progress", "params": late})
            log = {"level": "info", "data": "late"}
            send({"jsonrpc": "2.0", "method": "notifications/message", "params": log})
            Path("sent").touch()

        threading.Thread(target=go_on, daemon=True).start()

    def tool_ask(self, send):
        number = next(self.question_ids)
        self.answers[number] = Queue()
        log = {"level": "info", "data": "about to ask"}
        send({"jsonrpc": "2.0", "method": "notifications/message", "params": log})
        params = {"message": "Which colour?", "requestedSchema": QUESTION}
        send({"jsonrpc": "2.0", "id": number, "method": "elicitation/create", "params": params})
        answer = self.answers[number].get()
        Path("asked").write_text(json.dumps(answer))
        return answer["result"]["content"]["colour"] if "result" in answer else answer["error"]["message"]


def flood():
    while True:
        print("noise " * 100, file=sys.stderr)


def serve_stdio(quirks):
    server, writing = Unruly(quirks), threading.Lock()

    def send(message):
        with writing, suppress(OSError):
            print(json.dumps(message), flush=True)

    if "needs-a-file" in quirks and not Path("needed").exists():
        sys.exit("the file is not there yet")
    if "banner" in quirks:
        print('Welcome!\n{"not": "JSON-RPC"}\nready> ', end="", flush=True)
    if "floods" in quirks:
        threading.Thread(target=flood, daemon=True).start()
    for line in sys.stdin:
        if "echoes" in quirks:
            with writing:
                print("received:", line, end="", flush=True)
        if "silent" not in quirks:
            threading.Thread(target=server.handle, args=(json.loads(line), send), daemon=True).start()
    if "ignores-the-end" in quirks:
        time.sleep(600)
    os._exit(0)


if __name__ == "__main__":
    serve_stdio(sys.argv[1:])
