"""SELECT, VALUES and computed columns, with Flink SQL's meaning. sqlglot and DuckDB load on first use."""

from sync_project.query.computed import Computed, ComputedQuery
from sync_project.query.lookups import Dimension
from sync_project.query.select import Select, parse_select, values_rows
from sync_project.query.syntax import TableReference

__all__ = [
    "Computed",
    "ComputedQuery",
    "Dimension",
    "Select",
    "TableReference",
    "parse_select",
    "values_rows",
]
