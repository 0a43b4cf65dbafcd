"""What exists and who may use it: regleta.toml, `.env`, the environment and flags."""

from regleta.settings.model import Settings
from regleta.settings.sources import describe_problems, load_again, load_settings
from regleta.settings.tables import AgentConfig, MountConfig

__all__ = ["AgentConfig", "MountConfig", "Settings", "describe_problems", "load_again", "load_settings"]
