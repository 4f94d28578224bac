"""A DuckDB file as a target and as a catalog."""
