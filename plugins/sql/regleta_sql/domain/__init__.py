"""Entities and rules for every engine. This layer imports only the standard library and `regleta.text`."""
