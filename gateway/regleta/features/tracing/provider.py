"""Reads the standard OTEL_ variables: whether calls are traced, and by which provider."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from opentelemetry import trace

from regleta.masking import Secrets
from regleta.settings.credentials import secrets_in


def tracer_provider(variables: Mapping[str, str], secrets: Secrets) -> trace.TracerProvider | None:
    """None when tracing is off, and then the OpenTelemetry SDK is not imported."""
    otel = {name: v.strip() for name, v in variables.items() if name.startswith("OTEL_") and v.strip()}
    secrets.add(_header_secrets(otel))
    if otel.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if not isinstance(of_the_host := trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None if isinstance(of_the_host, trace.NoOpTracerProvider) else of_the_host
    # Unlike the SDK, Regleta sends nothing to a default address unless it is asked to.
    has_endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT" in otel or "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" in otel
    named = otel.get("OTEL_TRACES_EXPORTER", "otlp" if has_endpoint else "none")
    if not (exporters := set(named.lower().replace(",", " ").split()) - {"none"}):
        return None
    from regleta.features.tracing.exporter import install_provider

    return install_provider(sorted(exporters), otel)


def _header_secrets(otel: Mapping[str, str]) -> Iterator[str]:
    headers = (h for name, listed in otel.items() if name.endswith("_HEADERS") for h in listed.split(","))
    for header in headers:
        name, _, value = header.partition("=")
        yield from secrets_in(unquote(value), name.strip())
        if not re.fullmatch(r"\s*[\w-]+\s*=\s*[\w.%=+/-]*\s*", header):
            yield header  # The SDK logs one that it cannot parse.
