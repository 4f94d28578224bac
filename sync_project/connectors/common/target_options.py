"""The options that every target has."""

import re
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator

from sync_project.connectors.common.option_types import Switch, one_of, whole_number
from sync_project.connectors.common.options import CatalogOptions, option
from sync_project.model.settings import MappingSettings, Materialization, SchemaChangeBehavior

TABLE_NAME, DATABASE_NAME = "{table-name}", "{database-name}"


def _read_name_template(template: str) -> str:
    rest = template.replace(TABLE_NAME, "").replace(DATABASE_NAME, "")
    if not template or re.search(r"[{}\0]", rest) or "${" in template:
        raise ValueError(f"Give a name in which braces are only those of {TABLE_NAME} and {DATABASE_NAME}.")
    if "." in rest:
        raise ValueError("Give a name with no dot. A schema goes in 'schemaname'.")
    return template


class TargetOptions(CatalogOptions):
    tuning_keys = frozenset(
        {
            "schema.change.behavior",
            "sink.buffer-flush.interval-ms",
            "sink.existing-rows",
            "sink.lower-case-names",
            "sink.mirror-indexes",
            "sink.mode",
            "sink.soft-delete",
            "sink.table-name",
        }
    )

    behavior: Annotated[SchemaChangeBehavior, one_of(*(each.value for each in SchemaChangeBehavior))] = (
        option(
            "schema.change.behavior",
            "What a schema change does: keep-dropped keeps dropped columns and tables, evolve drops them, and "
            "exception stops the table.",
            SchemaChangeBehavior.KEEP_DROPPED,
        )
    )
    soft_delete: Switch = option(
        "sink.soft-delete",
        "Whether deleted rows stay, with the time of their deletion in _deleted_at.",
        False,
    )
    mode: Annotated[str, one_of("mirror", "history")] = option(
        "sink.mode", "Whether a table has the source's rows as they are, or every version of each.", "mirror"
    )
    name_template: Annotated[str, AfterValidator(_read_name_template)] = option(
        "sink.table-name",
        f"The name of each table that a sync makes, from {TABLE_NAME} and the source's {DATABASE_NAME}.",
        TABLE_NAME,
    )
    lower_case_names: Switch = option(
        "sink.lower-case-names",
        "Whether the schemas, tables and columns that a sync makes are in lower case.",
        False,
    )
    mirrors_indexes: Switch = option(
        "sink.mirror-indexes",
        "Whether a table gets the source's secondary indexes. It has an effect only on PostgreSQL.",
        False,
    )
    existing_rows: Annotated[str, one_of("refuse", "replace")] = option(
        "sink.existing-rows", "What to do if a target table already holds rows that no sync wrote.", "refuse"
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms",
        "How long changes may gather before they are written.",
        round(MappingSettings.flush_seconds * 1000),
    )

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        if self.mode == "history" and not settings.shares_table:
            settings = replace(settings, materialization=Materialization.HISTORY)
        return replace(
            settings,
            behavior=self.behavior,
            soft_delete=self.soft_delete,
            lower_case_names=self.lower_case_names and not settings.shares_table,
            mirrors_indexes=self.mirrors_indexes and not settings.shares_table,
            flush_seconds=self.flush_milliseconds / 1000,
            replace_existing_rows=self.existing_rows == "replace",
        )
