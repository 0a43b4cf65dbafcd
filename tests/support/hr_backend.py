"""An HR backend on a loopback port, written from a description of the API. Its people are fictional."""

import json
import secrets
import threading
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

EMAIL = "gateway@example.com"
PASSWORD = "correct-horse-battery"

Request = namedtuple("Request", "method path query body token")
Answer = namedtuple("Answer", "status body headers", defaults=[None, {}])


def persona(number, given, additional=None, paternal=None, maternal=None, born=None, state=True, **more):
    return {
        "personaId": number,
        "nombre": given,
        "nombresAdicionales": additional,
        "apellidoPaterno": paternal,
        "apellidoMaterno": maternal,
        "fechaNacimiento": born,
        "estadoRegistro": state,
        **more,
    }


class HrBackend:
    def __init__(self, people):
        self.people = {str(person["personaId"]): dict(person) for person in people}
        self.requests = []
        self.tokens = set()
        """Those that are valid: clear it to expire them."""
        self.needs_login = True
        self.largest_page = 100
        self.delay = 0
        self.tamper = lambda request, answer: answer
        """Runs once the request has taken effect. It may wait, or give another answer, or None to hang up."""
        self.most_at_once = 0
        self.port = 0
        self._stopped = threading.Event()
        self._at_once = 0
        self._lock = threading.Lock()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._stopped.clear()
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.backend, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def hang(self):
        """For `tamper`: no answer comes."""
        self._stopped.wait(60)

    def seen(self, method, path=None):
        return [r for r in self.requests if r.method == method and path in (None, r.path)]

    @property
    def logins(self):
        return len(self.seen("POST", "/api/auth/login"))

    def serve(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.delay)
        with self._lock:
            self._at_once -= 1
            answer = self._route(request)
        return self.tamper(request, answer)

    def _route(self, request):
        if (request.method, request.path) == ("POST", "/api/auth/login"):
            if request.body != {"email": EMAIL, "password": PASSWORD}:
                return Answer(401, {"message": f"Credenciales inválidas: {request.body}"})
            self.tokens.add(token := secrets.token_hex())
            return Answer(200, {"token": token})
        if not request.path.startswith("/api/personas"):
            return Answer(404)
        if self.needs_login and request.token not in self.tokens:
            return Answer(401, {"message": f"Token inválido: {request.token}"})
        if request.path != "/api/personas":
            return self._one(request, unquote(request.path.removeprefix("/api/personas/")))
        if request.method == "GET":
            return self._page(**request.query)
        number = len(self.people) + 1
        self.people[str(number)] = persona(number, None) | request.body
        return Answer(201, self.people[str(number)])

    def _one(self, request, key):
        if key not in self.people:
            return Answer(404 if key.isdigit() else 400, {"message": "Persona no encontrada"})
        if request.method == "DELETE":
            self.people[key] = self.people[key] | {"estadoRegistro": False}
            return Answer(204)
        if request.method == "PUT":
            self.people[key] = request.body
        return Answer(200, self.people[key])

    def _page(self, search="", page="0", size="10", sortBy="nombre", direction="ASC"):
        found = [p for p in self.people.values() if any(search in str(value) for value in p.values())]
        found.sort(key=lambda person: person[sortBy], reverse=direction.upper() == "DESC")
        page, size = int(page), min(int(size), self.largest_page)
        counts = {"totalElements": len(found), "totalPages": -(-len(found) // size)}
        content = found[page * size : (page + 1) * size]
        return Answer(200, {"content": content, **counts, "currentPage": page, "pageSize": size})


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(
            self.command, url.path, dict(parse_qsl(url.query)), json.loads(sent or "null"), token
        )
        if (answer := self.server.backend.serve(request)) is None:
            return
        body = (
            answer.body or b"" if isinstance(answer.body, bytes | None) else json.dumps(answer.body).encode()
        )
        headers = {"Content-Type": "application/json", "Content-Length": len(body)} | answer.headers
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = respond


@contextmanager
def hr_backend(people=()):
    backend = HrBackend(people)
    backend.start()
    try:
        yield backend
    finally:
        backend.stop()
