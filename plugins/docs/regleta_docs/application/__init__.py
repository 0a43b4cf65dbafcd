"""Indexing, searching and reading one collection, and the ports that they need. Every method blocks."""

from regleta_docs.application.indexing import FEW_PAGES, Indexer
from regleta_docs.application.library import Hit, Library, Results
from regleta_docs.application.ports import Scan, SourceError

__all__ = ["FEW_PAGES", "Hit", "Indexer", "Library", "Results", "Scan", "SourceError"]
