"""Who calls, and what each agent may use."""

from regleta.auth.agents import Directory as Agents
from regleta.auth.keys import Keyring as ApiKeys
from regleta.auth.policy import Policy

__all__ = ["Agents", "ApiKeys", "Policy"]
