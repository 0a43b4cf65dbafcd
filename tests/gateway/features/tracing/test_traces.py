"""Spans, as a collector receives them, and trace context, as mounts do."""

import json
import sys
from contextlib import ExitStack
from importlib.metadata import entry_points

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support import traced
from tests.support.clients import over_http
from tests.support.collector import attributes_of, collecting
from tests.support.mounting import free_port, http_mount, probe_on_port, stdio_mount, when_ready
from tests.support.processes import eventually

TRACE, CALLER = "1" * 32, "2" * 16
PARENT = f"00-{TRACE}-{CALLER}-01"
CONTEXT = {"traceparent": PARENT, "tracestate": "vendor=a"}
ANOTHER = {"traceparent": f"00-{'3' * 32}-{'4' * 16}-01"}
TEMPLATE = 'plugins = ["template"]\n'
KEY = "the-key-of-the-analyst"
ANALYST = f'[agents.analyst]\nkey = "{KEY}"\nallow = ["probe"]\ndeny = ["probe_whoami"]\n'
OVER_HTTP = ("modern", "legacy", "sse")


@pytest.fixture(autouse=True)
def collector(isolated, monkeypatch):
    """Every gateway here has this endpoint, unless its test names the same one in another way."""
    with collecting() as running:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", running.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield running


@pytest.fixture(scope="module")
def servers():
    with ExitStack() as running:
        ports = {}
        for transport in ("streamable-http", "sse"):
            ports[transport] = free_port()
            running.enter_context(probe_on_port(transport, ports[transport], script=traced.__file__))
        url = f"http://127.0.0.1:{ports['streamable-http']}/mcp"
        yield (
            stdio_mount("stdio", traced.__file__)
            + http_mount("modern", url)
            + http_mount("legacy", url, 'protocol = "legacy"')
            + http_mount("sse", f"http://127.0.0.1:{ports['sse']}/sse", 'transport = "sse"')
        )


@pytest.fixture
def every_mount(install, servers):
    install("traced", traced.PLUGIN)
    return 'plugins = ["traced"]\n' + servers


def seen(served, mount, meta=None, headers=None):
    answer = served.post("tools/call", {"name": f"{mount}_seen", "_meta": meta or {}}, headers=headers)
    return answer.json()["result"]["structuredContent"]


def stop(served):
    served.process.terminate()
    assert served.process.wait(15) == 0


async def test_each_call_is_one_span_without_its_arguments(serve, probe, collector, monkeypatch, tmp_path):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    (tmp_path / ".env").write_text(
        f"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={collector.url}/mine\nOTEL_SERVICE_NAME=front-door\n"
        "OTEL_EXPORTER_OTLP_HEADERS=x-team=hush%20of%20the%20team,Authorization: Bearer hush-hush\n"
        "OTEL_BSP_SCHEDULE_DELAY=600000\n"
    )
    served = serve(probe + ANALYST, "--log-level", "debug")
    served.get("/ready?hush")
    for tool in ("echo", "wait", "refuse", "probe_whoami", "probe_hush"):
        served.call(tool, {"seconds" if tool == "wait" else "value": "hush"} if tool != "refuse" else {}, KEY)
    for uri in ("note://probe/first", "note://probe/by-name/hush"):
        served.post("resources/read", {"uri": uri}, KEY)
    async with over_http(served, KEY) as client:
        await client.get_prompt("review", {"topic": "hush"}, meta=ANOTHER)
    assert not collector.requests
    stop(served)

    spans = [(span, attributes_of(span)) for span in collector.spans]
    assert [(span.name, of["regleta.outcome"], of.get("error.type")) for span, of in spans] == [
        ("tools/call probe_echo", "ok", None),
        ("tools/call probe_wait", "error", "tool_error"),
        ("tools/call probe_refuse", "error", "4242"),
        ("tools/call probe_whoami", "denied", "-32602"),
        ("tools/call", "error", "-32602"),
        ("resources/read", "ok", None),
        ("resources/read", "ok", None),
        ("prompts/get probe_review", "ok", None),
    ]
    assert spans[0][1] == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2025-03-26",
        "jsonrpc.request.id": "1",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "probe_echo",
        "regleta.agent": "analyst",
        "regleta.mount": "probe",
        "regleta.outcome": "ok",
    }
    assert spans[5][1]["mcp.resource.uri"] == "note://probe/first"
    assert spans[7][0].parent_span_id.hex() == "4" * 16
    for span, attributes in spans:
        assert span.kind == Span.SPAN_KIND_SERVER
        assert (span.status.code == Status.STATUS_CODE_ERROR) == ("error.type" in attributes)
    [(path, headers, export)] = collector.requests
    assert (path, headers["x-team"]) == ("/mine", "hush of the team")
    assert attributes_of(collector.resources[0].resource)["service.name"] == "front-door"
    assert "hush" not in str(export)
    assert KEY not in str(export)
    assert "Header format invalid" in served.output
    assert "hush-hush" not in served.output


def test_a_trace_runs_from_the_caller_through_the_gateway_to_each_mount(serve, every_mount, collector):
    served = when_ready(serve(every_mount))
    reached = []
    for mount in ("traced", "stdio", *OVER_HTTP):
        reached.append((mount, seen(served, mount, CONTEXT, headers=ANOTHER)))
        reached.append((mount, seen(served, mount, headers=CONTEXT)))
    served.post("tools/call", {"name": "traced_work", "_meta": CONTEXT})
    for wrong in (7, "nonsense", PARENT + "\r\nx: y"):
        assert TRACE not in seen(served, "modern", {"traceparent": wrong})["headers"]["traceparent"]
    unsampled = seen(served, "modern", {"traceparent": f"00-{TRACE}-{CALLER}-00"})
    assert unsampled["headers"]["traceparent"].endswith("-00")
    stop(served)

    in_trace = [span for span in collector.spans if span.trace_id.hex() == TRACE]
    *calls, outer, inner = sorted(in_trace, key=lambda span: span.start_time_unix_nano)
    for (mount, got), span in zip(reached, calls, strict=True):
        assert (span.name, span.parent_span_id.hex()) == (f"tools/call {mount}_seen", CALLER)
        assert got["meta"] == CONTEXT | {"traceparent": f"00-{TRACE}-{span.span_id.hex()}-01"}
        assert mount not in OVER_HTTP or got["headers"] == got["meta"]
    assert (inner.name, inner.parent_span_id) == ("inner work", outer.span_id)
    assert sum(not span.parent_span_id for span in collector.spans) == 3


def test_with_tracing_off_a_callers_context_passes_untouched(serve, every_mount, collector):
    served = when_ready(serve(every_mount, env={"OTEL_SDK_DISABLED": "TRUE"}))
    sent = CONTEXT | {"baggage": "user=ana"}
    for mount in ("stdio", *OVER_HTTP):
        headers = CONTEXT if mount in OVER_HTTP else {}
        assert seen(served, mount, sent, ANOTHER) == {"meta": sent, "headers": headers, "imported": []}
        assert seen(served, mount, headers=sent) == {"meta": CONTEXT, "headers": headers, "imported": []}
        assert seen(served, mount) == {"meta": {}, "headers": {}, "imported": []}
        for wrong in ({"traceparent": "é\r\nx: y"}, {"traceparent": [1]}):
            assert seen(served, mount, wrong) == {"meta": wrong, "headers": {}, "imported": []}
    assert seen(served, "modern", CONTEXT | {"tracestate": "a\nb"})["headers"] == {"traceparent": PARENT}
    assert seen(served, "traced", sent) == {"meta": sent, "headers": {}, "imported": []}
    stop(served)
    assert not collector.requests


@pytest.mark.parametrize("variable", [{"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_unless_it_is_asked_for_the_sdk_is_not_imported(regleta, configure, install, variable):
    install("traced", traced.PLUGIN)
    configure('plugins = ["traced"]')
    done = regleta("call", "traced_seen", env=variable)
    assert json.loads(done.stdout) == {"meta": {}, "headers": {}, "imported": []}


def test_a_command_exports_its_one_span(regleta, configure, collector):
    configure(TEMPLATE)
    assert regleta("call", "template_greet", "name=Ana").returncode == 0
    assert [span.name for span in collector.spans] == ["tools/call template_greet"]
    assert attributes_of(collector.resources[0].resource)["service.name"] == "regleta"


def test_the_console_exporter_keeps_off_the_wire_and_obeys_the_sampler(regleta, configure, collector):
    configure(TEMPLATE)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    greet = {"name": "greet", "arguments": {"name": "Ana"}}
    requests = [("initialize", hello), ("tools/call", greet), ("tools/call", greet | {"_meta": CONTEXT})]
    lines = "".join(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(requests)
    )
    variables = {"OTEL_TRACES_EXPORTER": "console", "OTEL_TRACES_SAMPLER": "parentbased_always_off"}
    done = regleta("serve", "--stdio", input=lines, env=variables)
    assert sorted(json.loads(line)["id"] for line in done.stdout.splitlines()) == [0, 1, 2]
    [span] = [json.loads(line) for line in done.stderr.splitlines() if line.startswith("{")]
    assert (span["name"], span["parent_id"]) == ("tools/call template_greet", f"0x{CALLER}")
    assert not collector.requests


def test_a_collector_that_hangs_holds_up_neither_calls_nor_the_stop(serve, collector):
    collector.answering.clear()
    queue = {"OTEL_BSP_MAX_QUEUE_SIZE": "4", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"}
    served = serve(TEMPLATE, env=queue | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600"})
    served.call("greet", {"name": "Ana"})
    eventually(lambda: collector.requests)
    for _ in range(20):
        assert not served.call("greet", {"name": "Ana"})["result"].get("isError")
    served.process.terminate()
    assert served.process.wait(9) == 0  # Sooner than the last resort, which ends any stop.
    assert len(collector.requests) == 1


HOST = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

provider = TracerProvider()
exporter = ConsoleSpanExporter(formatter=lambda span: f"The host got {span.name}.")
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
import runpy
runpy.run_module("regleta", run_name="__main__")
"""


def test_the_provider_of_a_host_process_is_used_as_it_is(serve, collector):
    served = serve(TEMPLATE, command=(sys.executable, "-c", HOST))
    served.call("greet", {"name": "Ana"})
    stop(served)
    assert served.output.count("The host got") == 1
    assert "The host got tools/call template_greet." in served.output
    assert not collector.requests


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "pip install opentelemetry-exporter-otlp-proto-grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "TRACES_PROTOCOL is 'http/json'. Use http/proto"),
        ("OTEL_TRACES_EXPORTER", "jaeger", "Use otlp, console or none."),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "no-scheme", "must start with http:// or https://."),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "An OTEL_ variable is wrong: max_queue_size"),
    ],
)
def test_a_variable_that_cannot_be_obeyed_is_named(regleta, configure, variable, value, message):
    if value == "grpc" and entry_points(name="otlp_proto_grpc"):
        pytest.skip("the gRPC exporter is installed")
    configure("plugins = []")
    done = regleta("keys", env={variable: value})
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (1, True, False)
