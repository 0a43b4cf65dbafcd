"""Sets up the OpenTelemetry SDK, which is slow to import, for a gateway whose spans are exported."""

import os
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter

from regleta import __version__, sdk
from regleta.errors import ConfigError, quoted

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class _Provider(TracerProvider):
    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        # The MCP SDK's own spans carry error messages, which may repeat arguments.
        if instrumenting_module_name == sdk.TRACER_NAME:
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *args, **kwargs)


def install_provider(exporters: Iterable[str], otel: Mapping[str, str]) -> trace.TracerProvider:
    """It becomes the process's provider, so that a plugin's own spans are exported too."""
    os.environ.update(otel)  # The SDK reads nothing else, and some of these come from .env.
    try:
        ours = Resource.create({"service.name": "regleta", "service.version": __version__})
        # Its exit handler would wait 30 s for a collector that is down.
        provider = _Provider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        for name in exporters:
            provider.add_span_processor(BatchSpanProcessor(_exporter(name, otel)))
    except ValueError as error:
        raise ConfigError(f"An OTEL_ variable is wrong: {error}") from error
    trace.set_tracer_provider(provider)
    return provider


def _exporter(name: str, otel: Mapping[str, str]) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr, formatter=lambda span: span.to_json(indent=None) + "\n")
    if name != "otlp":
        raise ConfigError(f"OTEL_TRACES_EXPORTER is {quoted(name)}. Use otlp, console or none.")
    variable = _most_specific("PROTOCOL", otel)
    protocol = otel.get(variable, "http/protobuf").lower()
    if protocol not in _PROTOCOLS:
        raise ConfigError(f"{variable} is {quoted(protocol)}. Use http/protobuf or grpc.")
    installed = entry_points(group="opentelemetry_traces_exporter", name=_PROTOCOLS[protocol])
    if not installed:
        raise ConfigError(
            f"{variable} is {protocol}, whose exporter is not installed. Run `pip install "
            "opentelemetry-exporter-otlp-proto-grpc`, or use http/protobuf and the collector's HTTP port."
        )
    endpoint = _most_specific("ENDPOINT", otel)
    if protocol != "grpc" and not otel.get(endpoint, "http://").lower().startswith(("http://", "https://")):
        raise ConfigError(f"{endpoint} must start with http:// or https://.")
    exporter: SpanExporter = next(iter(installed)).load()()
    return exporter


def _most_specific(setting: str, otel: Mapping[str, str]) -> str:
    for_traces = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return for_traces if for_traces in otel else f"OTEL_EXPORTER_OTLP_{setting}"
