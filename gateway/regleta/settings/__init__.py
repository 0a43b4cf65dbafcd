"""What exists and who may use it: regleta.toml, `.env`, the environment and flags."""

from regleta.settings.agents import AgentConfig
from regleta.settings.model import Settings
from regleta.settings.mounts import MountConfig
from regleta.settings.problems import describe_problems
from regleta.settings.sources import load_again, load_settings

__all__ = ["AgentConfig", "MountConfig", "Settings", "describe_problems", "load_again", "load_settings"]
