"""Entities and rules. This layer imports only the standard library, `regex` and `regleta.text`."""
