"""The one road from every transport to every mount."""

from collections.abc import Iterable
from functools import partial

from regleta.calls import Middleware, Next, chain
from regleta.logs import Secrets
from regleta.pipeline.delivery import deliver, new_call
from regleta.pipeline.failures import report_failures
from regleta.pipeline.policy import enforce_policy
from regleta.pipeline.timeouts import Timeouts

__all__ = ["Timeouts", "build_pipeline", "new_call"]


def build_pipeline(secrets: Secrets, timeouts: Timeouts, plugin_middleware: Iterable[Middleware]) -> Next:
    """The whole chain, outermost first. Every step has the same signature and wraps the rest."""
    return chain([partial(report_failures, secrets), enforce_policy, timeouts, *plugin_middleware], deliver)
