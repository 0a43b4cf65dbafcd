"""Alembic runs this file, on the connection and in the transaction that `Database` has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
