"""Writes to a DuckDB file."""
