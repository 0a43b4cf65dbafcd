"""Moved to regleta.system."""

from regleta.system import is_loopback

__all__ = ["is_loopback"]
