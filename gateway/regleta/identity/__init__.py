"""Who calls, and what each agent may use."""

from regleta.identity.directory import Directory
from regleta.identity.keyring import Keyring
from regleta.identity.policy import Policy

__all__ = ["Directory", "Keyring", "Policy"]
