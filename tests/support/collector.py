"""An OTLP/HTTP collector on loopback, which keeps what it is sent."""

from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.threaded import HeldServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, self.headers, ExportTraceServiceRequest.FromString(body)))
        self.server.answering.wait(30)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(HeldServer):
    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    @property
    def resources(self):
        return [resource for *_, export in self.requests for resource in export.resource_spans]

    @property
    def spans(self):
        return [span for resource in self.resources for scope in resource.scope_spans for span in scope.spans]


def attributes_of(holder):
    return {attribute.key: attribute.value.string_value for attribute in holder.attributes}


def collecting():
    return Collector().running()
