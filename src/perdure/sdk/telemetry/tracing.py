"""The switch for tracing, which imports nothing until the application uses OpenTelemetry."""

import functools
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perdure.sdk.telemetry.spans import Spans


def spans() -> "Spans | None":
    """None unless the application has set a tracer provider."""
    # The attribute is missing while another thread is importing the module.
    provider = getattr(sys.modules.get("opentelemetry.trace"), "get_tracer_provider", None)
    return provider and _spans_for(provider())


@functools.lru_cache(maxsize=1)
def _spans_for(provider: Any) -> "Spans | None":
    from opentelemetry import trace

    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    from perdure.sdk.telemetry.spans import Spans

    return Spans(provider.get_tracer("perdure"))
