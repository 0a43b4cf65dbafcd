"""The step that gives each call a span, named as OpenTelemetry's conventions for MCP have it.

A span holds no argument, and no error's message, which may repeat one.
"""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import replace

from mcp import MCPError
from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from regleta import __version__
from regleta.calls import Call, Next, Result
from regleta.extensions import Config, Extension, Stage, Steps
from regleta.masking import Secrets
from regleta.pipeline.steps import delivery_of
from regleta.tasks import background
from regleta.upstream import trace_context

FLUSH_WAIT = 2

_LONGEST_TEXT = 500
_NAME_ATTRIBUTES = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}


class Tracing(Extension):
    def __init__(self, provider: trace.TracerProvider, secrets: Secrets) -> None:
        self._provider = provider
        self._secrets = secrets
        self._tracer = provider.get_tracer("regleta", __version__)
        self._propagator = TraceContextTextMapPropagator()
        self._flushing: asyncio.Task[None] | None = None

    def steps(self, config: Config) -> Steps:
        yield Stage.TRACE, self._step

    async def drain(self, seconds: float) -> None:
        """The export goes on while the mounts stop, as one of them may take all the time that is left."""
        self._flushing = background(self._flush())

    async def stop(self, by: float) -> None:
        if self._flushing:
            await asyncio.wait([self._flushing], timeout=min(FLUSH_WAIT, max(by - time.monotonic(), 0.1)))

    async def _step(self, call: Call, next: Next) -> Result:
        delivery = delivery_of(call)
        carried = trace_context.in_meta(delivery.params) or trace_context.in_headers(delivery.peer)
        with self._tracer.start_as_current_span(
            call.method,
            self._propagator.extract(carried, context.get_current()),
            trace.SpanKind.SERVER,
            self._attributes(call),
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            call = self._with_current_context(call)
            try:
                result = await next(call)
            except MCPError as error:
                span.set_attribute("rpc.response.status_code", str(error.code))
                _fail(span, str(error.code))
                raise
            except Exception as error:
                _fail(span, type(error).__qualname__)
                raise
            finally:
                self._describe(span, call)
            if result.get("isError"):
                _fail(span, "tool_error")
            return result

    def _describe(self, span: trace.Span, call: Call) -> None:
        """Add what is known once the call has ended."""
        delivery = delivery_of(call)
        if not (span.is_recording() and (summary := delivery.summary)):
            return
        span.set_attribute("regleta.outcome", summary.outcome)
        if summary.mount:
            span.set_attribute("regleta.mount", summary.mount)
        if summary.exists and (attribute := _NAME_ATTRIBUTES.get(call.method)):
            name = self._text(summary.name)
            span.update_name(f"{call.method} {name}")
            span.set_attribute(attribute, name)
        # The variables in a template's URI are arguments.
        elif delivery.kind.is_uri and summary.name in delivery.view.catalogue.entries[delivery.kind]:
            span.set_attribute("mcp.resource.uri", self._text(summary.name))

    async def _flush(self) -> None:
        """Export the spans that wait. The provider stays, as the rest of the process may share it."""
        if force_flush := getattr(self._provider, "force_flush", None):
            # The SDK ignores its own time limit, and Python would wait for a pool's thread at exit.
            flushing = threading.Thread(target=force_flush, daemon=True)
            flushing.start()
            with suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_WAIT):
                    while flushing.is_alive():  # noqa: ASYNC110 - the thread may outlive the loop
                        await asyncio.sleep(0.005)

    def _attributes(self, call: Call) -> dict[str, str]:
        peer = delivery_of(call).peer
        attributes = {
            "mcp.method.name": call.method,
            "mcp.protocol.version": self._text(peer.version),
            "jsonrpc.request.id": self._text(str(peer.request_id)),
            "regleta.agent": call.agent.name,
        }
        if call.method == "tools/call":
            attributes["gen_ai.operation.name"] = "execute_tool"
        return attributes

    def _with_current_context(self, call: Call) -> Call:
        """The call as its mount gets it: a child of this span, no longer of the caller's."""
        delivery = delivery_of(call)
        sent = delivery.params.get("_meta") or {}
        meta = {key: value for key, value in sent.items() if key not in trace_context.FIELDS}
        self._propagator.inject(meta)
        return replace(call, _delivery=replace(delivery, params={**delivery.params, "_meta": meta}))

    def _text(self, text: str) -> str:
        return self._secrets.storable(text, _LONGEST_TEXT)


def _fail(span: trace.Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR)
