"""Names as PostgreSQL takes them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from psycopg import sql

from sync_project.model.destination import Destination
from sync_project.model.schema import TableName

STATE_SCHEMA = "_sync"
_MAX_BYTES = 63
_SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})


def suffixed(name: str, seed: str) -> str:
    suffix = "_" + hashlib.sha256(seed.encode()).hexdigest()[:8]
    return name.encode()[: _MAX_BYTES - len(suffix)].decode(errors="ignore") + suffix


def fitted(name: str) -> str:
    """PostgreSQL would cut a long name short, and two names could then become one."""
    return name if len(name.encode()) <= _MAX_BYTES else suffixed(name, name)


def fitted_column(name: str) -> str:
    return suffixed(name, name) if name in _SYSTEM_COLUMNS else fitted(name)


@lru_cache(maxsize=65536)
def quoted(name: str) -> str:
    return sql.Identifier(fitted(name)).as_string()


def column_sql(name: str) -> str:
    return quoted(fitted_column(name))


def columns_sql(names: Iterable[str], alias: str = "") -> str:
    prefix = f"{alias}." if alias else ""
    return ", ".join(prefix + column_sql(name) for name in names)


def table_sql(table: TableName) -> str:
    return f"{quoted(table.namespace)}.{quoted(table.name)}"


def stage_sql(stage: str) -> str:
    return table_sql(TableName(STATE_SCHEMA, stage))


@dataclass(frozen=True)
class _Redirected(Destination):
    relation: str = ""


def redirected(into: Destination, relation: str) -> Destination:
    """The same destination, whose statements go to another relation."""
    return _Redirected(**{**vars(into), "relation": relation})


def destination_sql(into: Destination) -> str:
    if isinstance(into, _Redirected):
        return into.relation
    return stage_sql(into.snapshot_id) if into.staged else table_sql(into.table)


def literal(text: str) -> str:
    """For DDL, which takes no parameters."""
    text = text.replace("\0", "\ufffd")
    # psycopg takes long over each, which shows in a list of keys.
    return sql.Literal(text).as_string() if "'" in text or "\\" in text else f"'{text}'"


def equal_sql(names: Iterable[str], left: str, right: str) -> str:
    return " AND ".join(f"{left}.{column_sql(name)} = {right}.{column_sql(name)}" for name in names)


def scope_sql(into: Destination, alias: str = "t") -> tuple[str, list[object]]:
    """A condition that picks the task's rows, and its parameters, which are the statement's first."""
    tests = [f"{alias}.{column_sql(name)} = ${n}" for n, (name, _) in enumerate(into.scope, 1)]
    return " AND ".join(tests) or "true", [value for _, value in into.scope]


def live_sql(into: Destination) -> str:
    return f"t.{into.schema.end_column} IS NULL" if into.has_marks else "true"
