"""Names and literals as StarRocks takes them."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from pymysql.converters import escape_string

from sync_project.connectors.mysql.client import quoted
from sync_project.model.destination import Destination, TableKind
from sync_project.model.schema import TableSchema

OWN_PREFIX = "_sync_"
STATE_TABLE = f"{OWN_PREFIX}state"
# StarRocks refuses some of these, drops backticks, and takes names in HTTP headers and paths.
_NOT_IN_COLUMNS = re.compile(r"[=<>!*`\x00-\x1f\x7f]")
_NOT_IN_TABLES = re.compile(r"[`/\x00-\x1f\x7f]")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def table_name(name: str) -> str:
    plain = _NOT_IN_TABLES.sub("_", name)
    if plain == name and not name.startswith(OWN_PREFIX):
        return name
    return f"{plain.lstrip('_')}_{digest(name)[:8]}"


def stage_name(snapshot_id: str) -> str:
    return OWN_PREFIX + snapshot_id


def destination_name(into: Destination) -> str:
    if into.kind is TableKind.SHARED:  # its user named it
        return into.table.name
    return stage_name(into.snapshot_id) if into.staged else table_name(into.table.name)


@lru_cache(maxsize=1024)
def column_names(layout: TableSchema) -> dict[str, str]:
    """What each column is called in StarRocks, where letter case does not tell columns apart."""
    names, taken = {}, {"__op", "__row"}
    for name in layout.names:
        plain = _NOT_IN_COLUMNS.sub("_", name)
        names[name] = name if plain == name and name.lower() not in taken else f"{plain}_{digest(name)[:8]}"
        taken.add(names[name].lower())
    return names


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def literal(text: str | None) -> str:
    return "NULL" if text is None else f"'{escape_string(text)}'"


def scope_sql(into: Destination) -> str:
    """Picks the task's rows of the table `t`."""
    return " AND ".join(f"t.{quoted(name)} = {literal(value)}" for name, value in into.scope) or "1 = 1"


def live_sql(into: Destination) -> str:
    return scope_sql(into) + (f" AND t.{quoted(into.schema.end_column)} IS NULL" if into.has_marks else "")
