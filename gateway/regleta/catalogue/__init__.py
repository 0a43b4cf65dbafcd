"""What the mounts offer, under public names: an immutable snapshot, and each agent's view of it."""

from regleta.catalogue.section import Entry, Section
from regleta.catalogue.snapshot import Catalogue
from regleta.catalogue.view import View

__all__ = ["Catalogue", "Entry", "Section", "View"]
