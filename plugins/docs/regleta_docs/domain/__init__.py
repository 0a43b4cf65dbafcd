"""Entities and rules. This layer imports only the standard library and `regleta.text`."""
