"""Alembic's scripts. A released migration never changes."""
