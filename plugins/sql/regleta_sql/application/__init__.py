"""Use cases, and the port through which they reach a database."""
