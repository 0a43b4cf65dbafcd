"""Data files as tables, on DuckDB."""
