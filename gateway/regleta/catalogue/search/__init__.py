"""Ranks the catalogue's tools for a request in plain words. It is imported with the first search."""

from regleta.catalogue.search.finder import Finder

__all__ = ["Finder"]
