"""Who calls, and what each agent may use."""

from regleta.auth.agents import Directory
from regleta.auth.keys import Keyring
from regleta.auth.policy import Policy

__all__ = ["Directory", "Keyring", "Policy"]
