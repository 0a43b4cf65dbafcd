"""Entities and rules that hold for every engine. This layer imports only the standard library."""
