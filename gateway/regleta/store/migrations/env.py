"""Alembic runs this on the connection that it is handed, inside that connection's transaction."""

from alembic import context

from regleta.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
