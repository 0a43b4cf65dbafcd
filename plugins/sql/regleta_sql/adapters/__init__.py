"""The `Database` port, implemented once for each engine."""
