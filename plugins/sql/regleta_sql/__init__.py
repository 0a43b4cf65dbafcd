"""SQL on a database, one database to a mount."""
