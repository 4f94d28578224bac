"""The synced tables as dbt sources, each with the key of its asset."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sync_project.connectors.postgres.names import fitted, fitted_column
from sync_project.connectors.postgres.options import PostgresOptions
from sync_project.engine.schema.merge import union_of
from sync_project.interfaces.reports import DiscoveredMapping
from sync_project.model.errors import SyncError
from sync_project.operations.discovery import discover
from sync_project.orchestration.assets.column_notes import column_note, table_note
from sync_project.orchestration.assets.translator import SyncTranslator, Translation
from sync_project.orchestration.discovery import Label
from sync_project.planning import Project

HEADER = "# Written by `sync-project dbt-sources`, which replaces this file when it is run again.\n"


class _Schema(NamedTuple):
    """A dbt source is one schema. On a server that has no schemas, dbt's schema is the database."""

    catalog: str
    database: str
    name: str
    has_database: bool
    shortens_names: bool


def sources_yaml(
    project: Project, scripts: Sequence[Path], translator: SyncTranslator, source_name: str = ""
) -> str:
    schemas: dict[_Schema, dict[Label, list[DiscoveredMapping]]] = defaultdict(lambda: defaultdict(list))
    for script in scripts:
        connectors = {catalog.name: catalog.connector for catalog in project.catalogs(script)}
        found = discover(project.plan(script))
        if found.problems:  # A file that lacked some tables would break the models that read them.
            raise found.problems[0]
        for each in found.mappings:
            target, connector = each.mapping.target, connectors[each.mapping.target.catalog]
            schema = _Schema(
                target.catalog,
                target.database,
                each.mapping.target_table.namespace,
                bool(connector.target and connector.target.namespace_key),
                issubclass(connector.options, PostgresOptions),
            )
            schemas[schema][each.mapping.label].append(each)
    keys = Translation(translator, [label for tables in schemas.values() for label in tables])
    if source_name and len(schemas) > 1:
        raise SyncError("One name cannot stand for several schemas.", "Name only the scripts that write one.")
    uses = Counter(schema.name for schema in schemas)
    sources = [
        {
            "name": _literal(
                source_name or (schema.name if uses[schema.name] == 1 else "_".join(schema[:3]))
            ),
            **({"database": _literal(schema.database)} if schema.has_database else {}),
            "schema": _literal(fitted(schema.name) if schema.shortens_names else schema.name),
            "quoting": {"database": True, "schema": True, "identifier": True},
            "tables": [_table(schema, tables[label], keys(label).path) for label in sorted(tables)],
        }
        for schema, tables in sorted(schemas.items())
    ]
    return HEADER + str(
        yaml.safe_dump({"version": 2, "sources": sources}, sort_keys=False, allow_unicode=True)
    )


def write_sources(path: Path, text: str) -> None:
    try:
        if path.exists() and (old := path.read_bytes()) and not old.startswith(HEADER.encode()):
            raise SyncError(
                f"{path} was not written by this command.",
                "Choose another file: dbt reads all that it finds.",
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SyncError(
            f"Cannot write {path}: {error.strerror}.", "Check its path and permissions."
        ) from None


def _table(schema: _Schema, mappings: Sequence[DiscoveredMapping], key: Sequence[str]) -> dict[str, Any]:
    name = mappings[0].mapping.target_table.name
    layout = union_of([each.target_schema for each in mappings])
    stored = fitted(name) if schema.shortens_names else name
    columns = [
        {
            "name": _literal(fitted_column(column.name) if schema.shortens_names else column.name),
            "quote": True,
            **_description(column.comment, column_note(column, layout)),
        }
        for column in layout.columns
    ]
    return {
        "name": _literal(name),
        **({"identifier": _literal(stored)} if stored != name else {}),
        **_description(layout.comment, table_note(layout)),
        "config": {"meta": {"dagster": {"asset_key": list(key)}}},
        "columns": columns,
    }


def _description(*parts: str) -> dict[str, str]:
    text = " — ".join(filter(None, parts))
    return {"description": _literal(text)} if text else {}


def _literal(text: str) -> str:
    """dbt renders this file's text with Jinja, which would run what a source's comment holds."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
