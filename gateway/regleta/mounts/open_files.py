"""Moved to regleta.system."""

from regleta.system import INHERITED_LIMIT, file_limit, raise_file_limit

__all__ = ["INHERITED_LIMIT", "file_limit", "raise_file_limit"]
