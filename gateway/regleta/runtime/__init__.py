"""The running gateway, with no transport."""

from regleta.runtime.gateway import Gateway
from regleta.runtime.plugin_reports import PluginReport
from regleta.runtime.reports import MountReport

__all__ = ["Gateway", "MountReport", "PluginReport"]
