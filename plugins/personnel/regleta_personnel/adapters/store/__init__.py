"""The embedded store. Its modules load SQLAlchemy, so nothing imports them while the sample serves."""
