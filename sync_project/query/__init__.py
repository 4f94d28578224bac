"""SELECT, VALUES and computed columns, with Flink SQL's meaning. sqlglot and DuckDB load on first use."""

from sync_project.query.computed import ComputedQuery, parse_expression
from sync_project.query.lookups import Dimension
from sync_project.query.select import SelectQuery, parse_select, parse_unresolved, values_rows
from sync_project.query.syntax import Assignment, Node, Select, TableReference, fingerprint_of
from sync_project.query.transform import Transform, TransformQuery, parse_transform
from sync_project.query.views import DECLARED, check_lookup_times, zoneless_columns

__all__ = [
    "DECLARED",
    "Assignment",
    "ComputedQuery",
    "Dimension",
    "Node",
    "Select",
    "SelectQuery",
    "TableReference",
    "Transform",
    "TransformQuery",
    "check_lookup_times",
    "fingerprint_of",
    "parse_expression",
    "parse_select",
    "parse_transform",
    "parse_unresolved",
    "values_rows",
    "zoneless_columns",
]
