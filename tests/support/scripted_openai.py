"""A stand-in for OpenAI's two APIs. It streams scripted turns, and refuses what the real one would."""

import json
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from itertools import count, zip_longest

from tests.support.strict_rules import problems
from tests.support.threaded import HeldServer

KEY = "sk-scripted-0123456789"
_MOST_CHAT_TOOLS = 128


@dataclass
class Turn:
    text: str = ""
    calls: tuple = ()
    """Pairs of a name and its arguments; those that are text are sent as they are."""
    ending: str = "whole"
    """Or "cut", "dropped", "length", "refusal" or "failed"."""
    sealed: bool = True
    """Whether a reasoning item carries its content, or is only an id."""


@dataclass
class Raw:
    body: str
    status: int = 200


class ScriptedOpenAI(HeldServer):
    """`script` holds a `Turn`, a `Raw` or a function of the request that gives one, for each request."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests = [], []
        self.numbers = count()
        self.reasoning_before = {}

    def faults(self, request):
        tools, is_chat = request.get("tools", []), "messages" in request
        yield from (problem for tool in tools for problem in problems(tool))
        if any(("function" in tool) != is_chat for tool in tools):
            yield "a tool has the other API's shape"
        if request.get("tools") == [] or (is_chat and len(tools) > _MOST_CHAT_TOOLS):
            yield "too few or too many tools"
        if "previous_response_id" in request or not (is_chat or request.get("store") is False):
            yield "nothing is stored here"
        waiting, seen = set(), set()
        for item in history(request):
            if answered := item.get("tool_call_id") or ("output" in item and item["call_id"]):
                if answered not in waiting:
                    yield f"an output for {answered}, which is not waiting"
                waiting.discard(answered)
            elif waiting and "role" in item:
                yield f"a message comes before the output of {waiting}"
            waiting |= {call["id"] for call in item.get("tool_calls", [])}
            if item.get("type") == "function_call":
                waiting.add(item["call_id"])
            if item.get("type") == "reasoning" and not item.get("encrypted_content"):
                yield f"item {item['id']} is not found"
            seen.add(item.get("id"))
            if self.reasoning_before.get(item.get("id"), item.get("id")) not in seen:
                yield f"item {item['id']} came without its reasoning"
        if waiting:
            yield f"no output for {waiting}"


def history(request):
    return request.get("input") or request["messages"]


def outputs(request):
    """What the tools answered, in either API's request."""
    items = history(request)
    return [item.get("output", item.get("content")) for item in items if {"output", "tool_call_id"} & {*item}]


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _pieces(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _chat_events(turn, server):
    yield {"choices": []}
    for piece in _pieces(turn.text):
        yield chunk(**{"refusal" if turn.ending == "refusal" else "content": piece})
    for index, (name, _) in enumerate(turn.calls):
        start = {"id": f"call_{next(server.numbers)}", "type": "function", "function": {"name": name}}
        yield chunk(tool_calls=[{"index": index, **start}])
    for pieces in zip_longest(*(_pieces(arguments) for _, arguments in turn.calls), fillvalue=""):
        for index, piece in enumerate(pieces):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    if turn.ending == "failed":
        yield {"error": {"message": f"Overloaded for {KEY}"}}
    else:
        yield chunk("length" if turn.ending == "length" else "tool_calls" if turn.calls else "stop")


def _responses_events(turn, server):
    reasoning = {"type": "reasoning", "id": f"rs_{next(server.numbers)}", "summary": []}
    items = [reasoning | {"encrypted_content": "sealed" if turn.sealed else None}]
    if turn.ending == "refusal":
        yield {"type": "response.refusal.done", "refusal": turn.text}
    elif turn.text:
        yield from ({"type": "response.output_text.delta", "delta": piece} for piece in _pieces(turn.text))
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        items.append({"type": "message", "role": "assistant", "content": content})
    for name, arguments in turn.calls:
        call = {"call_id": f"call_{next(server.numbers)}", "arguments": "".join(_pieces(arguments))}
        items.append({"type": "function_call", "name": name, **call})
    for item in items:
        server.reasoning_before[item.setdefault("id", f"item_{next(server.numbers)}")] = reasoning["id"]
        yield {"type": "response.output_item.done", "item": item}
    kind, response = {
        "length": ("incomplete", {"incomplete_details": {"reason": "max_output_tokens"}}),
        "failed": ("failed", {"error": {"code": "server_error", "message": f"Overloaded for {KEY}"}}),
    }.get(turn.ending, ("completed", {}))
    yield {"type": f"response.{kind}", "response": {"status": kind, "output": items, **response}}


def error(status, message):
    return Raw(json.dumps({"error": {"message": message}}), status)


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # A client that has seen enough hangs up.
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        events_of = {"/v1/responses": _responses_events, "/v1/chat/completions": _chat_events}.get(self.path)
        turn = self._next_turn(request) if events_of else error(404, "Not found")
        if isinstance(turn, Raw):
            self._send(turn.status, turn.body)
            return
        *events, last = events_of(turn, self.server)
        self._send(200, stream(*events), promised=10**6 if turn.ending == "dropped" else None)
        if turn.ending not in ("cut", "dropped"):
            self.wfile.write(f"{stream(last)}data: [DONE]\n\n".encode())

    def _next_turn(self, request):
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return error(401, f"Incorrect API key provided: {self.headers['Authorization']}")
        if faults := list(self.server.faults(request)):
            return error(400, "; ".join(faults))
        turn = self.server.script.pop(0) if self.server.script else error(400, "The script has ended")
        return turn(request) if callable(turn) else turn

    def _send(self, status, body, promised=None):
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if status == 200 else "application/json")
        self.send_header("Retry-After-Ms", "1")
        if promised:
            self.send_header("Content-Length", promised)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
