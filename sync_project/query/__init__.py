"""SELECT, VALUES and computed columns, with Flink SQL's meaning. sqlglot and DuckDB load on first use."""

from sync_project.query.computed import ComputedQuery
from sync_project.query.lookups import Dimension
from sync_project.query.select import SelectQuery, parse_select, values_rows
from sync_project.query.syntax import Select, TableReference
from sync_project.query.transform import Transform, TransformQuery, parse_transform

__all__ = [
    "ComputedQuery",
    "Dimension",
    "Select",
    "SelectQuery",
    "TableReference",
    "Transform",
    "TransformQuery",
    "parse_select",
    "parse_transform",
    "values_rows",
]
