"""The unruly server on Streamable HTTP, with sessions that it can forget, and an OAuth issuer beside it."""

import base64
import json
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from tests.support.unruly import Unruly


class UnrulyOnHttp(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.mcp = Unruly([])
        self.base = f"http://127.0.0.1:{self.server_port}"
        self.sessions = set()
        self.forgotten_status = 404
        self.tokens = None
        """The access tokens that are valid, once OAuth is required."""
        self.calls = []
        self.next_call = None
        """`drop` hangs up on the next call, `postpone` leaves its answer for a GET, a status refuses it."""
        self.postponed = []


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, headers=()):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    def event(self, message):
        self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())

    def do_GET(self):
        if self.path == "/.well-known/oauth-authorization-server":
            base = self.server.base
            endpoints = {"token_endpoint": f"{base}/token", "authorization_endpoint": f"{base}/authorize"}
            self.reply(200, {"issuer": base, "response_types_supported": ["code"], **endpoints})
        elif self.headers["Last-Event-ID"] == "7":
            self.reply(200, headers={"Content-Type": "text/event-stream"})
            self.event(self.server.postponed.pop())
        else:
            self.reply(405 if self.path == "/mcp" else 404)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["Mcp-Session-Id"])
        self.reply(200)

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.path == "/token":
            self.issue_token(parse_qs(body.decode()))
        elif self.path.startswith("/moved?"):
            self.reply(307, headers={"Location": self.path.partition("?")[2]})
        elif server.tokens is not None and self.headers.get("Authorization", "")[7:] not in server.tokens:
            self.reply(401, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'})
        else:
            self.serve_mcp(json.loads(body))

    def issue_token(self, form):
        basic = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        if form["grant_type"] != ["client_credentials"] or basic != "gateway:client-secret":
            self.reply(401, {"error": "invalid_client"})
            return
        self.server.tokens.add(token := secrets.token_hex())
        self.reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600})

    def serve_mcp(self, message):
        server, session = self.server, self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize":
            server.sessions.add(session := secrets.token_hex())
        elif session not in server.sessions:
            error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
            self.reply(server.forgotten_status if session else 400, {"jsonrpc": "2.0", "error": error})
            return
        fate = None
        if message.get("method") == "tools/call":
            server.calls.append(message["params"]["name"])
            fate, server.next_call = server.next_call, None
        if isinstance(fate, int):
            error = {"code": 7, "message": "Saved, but browser session id 7 is unknown"}
            self.reply(fate, {"jsonrpc": "2.0", "id": message["id"], "error": error})
            return
        if fate == "drop":
            return
        if not ("method" in message and "id" in message):
            self.reply(202)
            server.mcp.handle(message, None)
            return
        self.reply(200, headers={"Content-Type": "text/event-stream", "Mcp-Session-Id": session})
        server.mcp.handle(message, server.postponed.append if fate else self.event, dict(self.headers))
        if fate == "postpone":
            self.wfile.write(b"id: 7\nretry: 10\ndata:\n\n")


@contextmanager
def unruly_on_http(port=0):
    with UnrulyOnHttp(port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
