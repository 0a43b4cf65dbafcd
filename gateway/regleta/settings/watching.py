"""Moved to regleta.settings.sources."""

from regleta.settings.sources import watch_files

__all__ = ["watch_files"]
