"""Who calls, and what each agent may use."""

from regleta.auth.authentication import Agents, ApiKeys
from regleta.auth.policy import Policy

__all__ = ["Agents", "ApiKeys", "Policy"]
