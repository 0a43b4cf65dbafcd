"""A loopback API that records what it is sent, and a mount on it."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.threaded import HeldServer


class Recorder(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        sent = SimpleNamespace(method=self.command, target=self.path, headers=self.headers, body=body)
        self.server.requests.append(sent)
        self.server.answering.wait()
        route = self.server.routes.get(self.path, (200, {}, b"{}"))
        status, headers, content = route(sent) if callable(route) else route
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@contextmanager
def recording():
    with HeldServer(Recorder).running() as server:
        server.requests, server.routes = [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def api():
    with recording() as server:
        yield server


@pytest.fixture
def elsewhere():
    with recording() as server:
        yield server


@pytest.fixture
def mount(serve_plugin, api):
    """`mount(paths, more, **settings)` serves a spec of the `api`, as the mount `api`."""

    def mounted(paths, more=None, **settings):
        spec = {"openapi": "3.0.3", "servers": [{"url": api.url}], "paths": paths, **(more or {})}
        Path("spec.json").write_text(json.dumps(spec))
        defaults = {"spec": str(Path("spec.json").resolve()), "methods": ["get", "post"]}
        return serve_plugin("openapi", defaults | settings, name="api")

    return mounted
