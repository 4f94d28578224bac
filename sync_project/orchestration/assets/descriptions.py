"""What an asset's definition says of its table and columns."""

from collections import defaultdict
from typing import Any

from sync_project.connectors.type_names import target_types
from sync_project.orchestration.assets.column_notes import table_note
from sync_project.orchestration.assets.metadata import shape_metadata
from sync_project.orchestration.discovery import Key, KnownTable, Upstream
from sync_project.orchestration.names import as_markdown, plain_key

_PATTERNS_SHOWN = 3
_ADDED_COLUMNS = {
    "_catalog_name": "The catalog of the row's shard.",
    "_db_name": "The database of the row's shard.",
    "_table_name": "The table name of the row's shard.",
}


def source_description(source: Upstream) -> str | None:
    if source.logical:
        return as_markdown(f"The shards that match {_name(source)}, which feed {'.'.join(source.key[1:])}.")
    return _description(source.key, source.schema.comment if source.schema else "") or None


def table_description(table: KnownTable, script: str) -> str:
    sources = " and ".join(map(_name, table.upstreams))
    shards = " Each shard is a partition." if table.logical else ""
    origin = f"The script {script} syncs it from {sources}.{shards}"
    return _description(table.label, table.target_schema.comment, origin, table_note(table.target_schema))


def source_shape(source: Upstream) -> dict[str, Any]:
    """A column whose type differs between shards shows each of them."""
    types = defaultdict(list)
    for column, type_name in source.types:
        types[column].append(type_name)
    spelt = {column: " or ".join(names) for column, names in types.items()}
    return shape_metadata(_name(source), source.schema, spelt)


def table_shape(table: KnownTable) -> dict[str, Any]:
    names = {each.key: _name(each) for each in table.upstreams}
    made_from = defaultdict(list)
    for column, upstream, source_column in table.lineage:
        made_from[column].append(f"{source_column} of {names.get(upstream, '.'.join(upstream))}")
    origins = {column: f"From {', '.join(sources)}." for column, sources in made_from.items()}
    schema = table.target_schema
    if not table.inserts:
        origins = {name: _ADDED_COLUMNS.get(name, "Added by the sync.") for name in schema.names} | origins
    types = target_types(table.kind, schema) if table.kind else {}
    return shape_metadata(".".join(table.label), schema, types, origins)


def _name(source: Upstream) -> str:
    if not source.patterns:
        return ".".join(source.key)
    more = len(source.patterns) - _PATTERNS_SHOWN
    return ", ".join(source.patterns[:_PATTERNS_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _description(name: Key, *paragraphs: str) -> str:
    """The real name comes first if the asset's key cannot spell it."""
    real = "" if tuple(plain_key(name).path) == name else ".".join(name)
    return as_markdown("\n\n".join(filter(None, [real, *paragraphs])))
