"""The options of a `hologres` catalog."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from sync_project.connectors.common.option_types import Switch, one_of, whole_number
from sync_project.connectors.common.options import METADATA_COLUMNS, option
from sync_project.connectors.hologres.properties import PREFIX, read_property
from sync_project.connectors.postgres.options import RESERVED_SCHEMAS, PostgresOptions, endpoint_reader
from sync_project.model.settings import MappingSettings, SinkCapabilities, Startup, StartupMode

HOLOGRES_CAPABILITIES = SinkCapabilities(atomic=False, makes_tables=True, shares_tables=True)
HOLOGRES_SCHEMAS = re.compile(rf"{RESERVED_SCHEMAS.pattern}|hologres|hologres_statistic|hg_.*|holo_.*")

_STRICTNESS = "ignore-non-persisted-options"
# Hologres stores these options with a table, as well as its properties and the connection's.
_PERSISTED = {
    "type",
    "connector",
    "dbname",
    "schemaname",
    "enabletypenormalization",
    _STRICTNESS,
    METADATA_COLUMNS,
}
_METADATA = (
    "hg_binlog_lsn",
    "hg_binlog_event_type",
    "hg_binlog_timestamp_us",
    "hg_shard_id",
    "db_name",
    "table_name",
)

Property = Annotated[
    str | None,
    AfterValidator(
        lambda value, info: read_property(str(info.field_name).replace("binlog_", "binlog."), value)
    ),
]


def _property(name: str, description: str) -> Any:
    return option(PREFIX + name, description, None)


def _read_metadata(value: object) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in str(value).split(";") if name.strip())
    if not names or not set(names) <= set(_METADATA):
        raise ValueError(f"Give any of {', '.join(_METADATA)}, with semicolons between them.")
    return names


def _read_time(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(
            "Give a time such as '2025-01-31 08:00:00' or '2025-01-31 08:00:00+08:00'."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class HologresOptions(PostgresOptions):
    catalog_name_rule = (
        re.compile("[a-z0-9]+"),
        "Use only lower-case letters and digits in a Hologres catalog's name.",
    )
    catalog_only_keys = frozenset({METADATA_COLUMNS})

    endpoint: Annotated[str, endpoint_reader(80)] = option(
        "endpoint", "The instance, as host or host:port. The port defaults to 80."
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms", "How long changes may gather before they are written.", 100
    )
    ignores_non_persisted: Switch = option(
        _STRICTNESS, "Whether a table may be made with options that Hologres does not store.", True
    )
    metadata: Annotated[tuple[str, ...], BeforeValidator(_read_metadata)] = option(
        METADATA_COLUMNS, "Binlog columns for reading. With them the catalog cannot be a target.", ()
    )
    cdc_mode: Switch = option(
        "cdcmode", "Whether binlog events insert, update and delete rows. If false, each is a new row.", True
    )
    binlog_startup: Annotated[str | None, one_of("earliestoffset", "initial", "timestamp")] = option(
        "binlogstartupmode",
        "Where a stream starts: initial (a copy), earliestOffset (the default without 'cdcmode') or timestamp.",
        None,
    )
    start_time: Annotated[datetime | None, BeforeValidator(_read_time)] = option(
        "starttime", "The time that a stream starts at, in UTC unless it has an offset.", None
    )

    orientation: Property = _property("orientation", "How rows are stored: column, row or row,column.")
    table_group: Property = _property("table_group", "The table group.")
    distribution_key: Property = _property("distribution_key", "The key columns that pick a row's shard.")
    clustering_key: Property = _property("clustering_key", "The columns that files are sorted by.")
    event_time_column: Property = _property("event_time_column", "The columns that files are split by.")
    segment_key: Property = _property("segment_key", "The older name of event_time_column.")
    bitmap_columns: Property = _property("bitmap_columns", "The columns with a bitmap index.")
    dictionary_encoding_columns: Property = _property(
        "dictionary_encoding_columns", "The columns that are stored with a dictionary."
    )
    time_to_live_in_seconds: Property = _property("time_to_live_in_seconds", "How long rows are kept.")
    binlog_level: Property = _property("binlog.level", "Whether the table has a binlog: replica or none.")
    binlog_ttl: Property = _property("binlog.ttl", "For how many seconds the binlog is kept.")

    def table_properties(self) -> Mapping[str, str]:
        keys = (key for key in self.fields_by_key() if key.startswith(PREFIX))
        return {key: value for key in keys if (value := self.value_of(key)) is not None}

    def check_table_options(self, given: Sequence[str]) -> tuple[str, str] | None:
        for key in () if self.ignores_non_persisted else given:
            if not (key.startswith(PREFIX) or key in _PERSISTED or key in self.connection_keys()):
                return (
                    key,
                    f"Hologres does not store it with a table. Remove it, or set '{_STRICTNESS}' to 'true'.",
                )
        return None

    def contradiction(self) -> tuple[str, str] | None:
        if self.segment_key and self.event_time_column:
            return (
                f"{PREFIX}segment_key",
                f"It is the older name of '{PREFIX}event_time_column'. Give only one.",
            )
        if self.binlog_startup == "timestamp" and not self.start_time:
            return "binlogstartupmode", "Give 'startTime' with it."
        return None

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        return replace(super().apply_to(settings), table_options=tuple(self.table_properties().items()))

    @property
    def appends(self) -> bool:
        return self.binlog and not self.cdc_mode

    def apply_as_source(self, settings: MappingSettings) -> MappingSettings:
        """As in Flink, 'startTime' outranks 'binlogStartupMode'."""
        settings = super().apply_as_source(settings)
        if self.binlog and self.start_time:
            milliseconds = round(self.start_time.timestamp() * 1000)
            return replace(settings, startup=Startup(StartupMode.TIMESTAMP, timestamp_millis=milliseconds))
        earliest = self.binlog_startup == "earliestoffset" if self.binlog_startup else self.appends
        return (
            replace(settings, startup=Startup(StartupMode.EARLIEST)) if self.binlog and earliest else settings
        )
