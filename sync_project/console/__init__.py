"""Statements that take effect at once: catalogs, SHOW, DESCRIBE, table DDL, SELECT and INSERT of values."""

from sync_project.console.console import Console
from sync_project.console.results import Done, Result, Table

__all__ = ["Console", "Done", "Result", "Table"]
