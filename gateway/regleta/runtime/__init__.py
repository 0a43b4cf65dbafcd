"""The running gateway, with no transport."""

from regleta.runtime.gateway import Gateway
from regleta.runtime.reports import MountReport, PluginReport

__all__ = ["Gateway", "MountReport", "PluginReport"]
