"""The options of a `mysql` catalog."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import BeforeValidator, PlainValidator

from sync_project.connectors.common.option_types import (
    Host,
    Name,
    OptionalSwitch,
    Switch,
    one_of,
    read_duration,
    read_time_zone,
    whole_number,
)
from sync_project.connectors.common.options import (
    METADATA_COLUMNS,
    CatalogOptions,
    MergeRule,
    keep_first,
    must_agree,
    option,
    strictest,
)
from sync_project.connectors.mysql.column_options import COLUMN_KEYS, ColumnOptions
from sync_project.model.settings import (
    Flags,
    MappingSettings,
    Metadata,
    Mutation,
    SinkCapabilities,
    Startup,
    StartupMode,
)

MYSQL_CAPABILITIES = SinkCapabilities(atomic=True, makes_tables=False, shares_tables=True, takes_helpers=True)
SYSTEM_DATABASES = frozenset({"information_schema", "mysql", "performance_schema", "sys"})
OWN_PREFIX = "_sync_"  # of the tables that hold a target's state

SslMode = Literal["disabled", "preferred", "required", "verify-ca", "verify-identity"]

TARGET_KEYS = frozenset(
    {
        "mutatetype",
        "ignoredelete",
        "sink.buffer-flush.interval",
        "sink.buffer-flush.interval-ms",
    }
)

_MAX_SERVER_ID = 2**32 - 1


def _read_server_ids(value: object) -> range | None:
    if value is None or isinstance(value, range):
        return value
    if match := re.fullmatch(r"([0-9]{1,10})(?:\s*-\s*([0-9]{1,10}))?", str(value)):
        first, last = int(match[1]), int(match[2] or match[1])
        if 1 <= first <= last <= _MAX_SERVER_ID:
            return range(first, last + 1)
    raise ValueError(f"Give a number from 1 to {_MAX_SERVER_ID}, or a rising range such as '5400-5408'.")


def _read_time_zone(value: object) -> str | None:
    return None if value is None else read_time_zone(value)


def _read_interval(value: object) -> float | None:
    return None if value is None else min(read_duration(value), 3600)


def _read_metadata(value: object) -> tuple[Metadata, ...]:
    names = [name.strip().lower() for name in str(value).split(";") if name.strip()]
    if not set(names) <= set(Metadata):
        raise ValueError(f"Give any of {', '.join(Metadata)}, with semicolons between them.")
    return tuple(map(Metadata, dict.fromkeys(names)))


class MySqlOptions(ColumnOptions):
    address_keys = ("hostname", "port")
    database_keys = ("default-database", "database-name")
    statement_keys = frozenset({"database-name", "table-name"})
    tuning_keys = frozenset(
        {
            "server-id",
            "server-time-zone",
            "connection.pool.size",
            "scan.snapshot.rows-per-second",
            "scan.incremental.snapshot.chunk.size",
            "scan.recopy.max-rows",
            "scan.startup.mode",
            "scan.startup.specific-offset.file",
            "scan.startup.specific-offset.pos",
            "scan.startup.specific-offset.gtid-set",
            "scan.startup.timestamp-millis",
            "property-version",
            METADATA_COLUMNS,
            "catalog.table.treat-tinyint1-as-boolean",
            *COLUMN_KEYS,
            *TARGET_KEYS,
        }
    )
    merge_rules: ClassVar[Mapping[str, MergeRule]] = {
        **CatalogOptions.merge_rules,
        "ssl-mode": strictest(*get_args(SslMode)),
        "server-id": keep_first,
        "server-time-zone": must_agree,
        "connection.pool.size": min,
        "scan.snapshot.rows-per-second": min,
    }

    hostname: Host = option("hostname", "The server's host name or IP address.")
    port: Annotated[int, whole_number(1, 65535)] = option("port", "The server's port.", 3306)
    default_database: Name = option("default-database", "The database of names that give none.")
    ssl_mode: Annotated[SslMode, one_of(*get_args(SslMode))] = option(
        "ssl-mode", "Whether to use TLS, and how much of the server's certificate to check.", "preferred"
    )
    server_ids: Annotated[range | None, PlainValidator(_read_server_ids)] = option(
        "server-id", "The replica ID to read the binlog under: one number or a range.", None
    )
    server_time_zone: Annotated[str | None, BeforeValidator(_read_time_zone)] = option(
        "server-time-zone",
        "The server's time zone, as a name or an offset, for where a TIMESTAMP must become a time with no zone.",
        None,
    )
    snapshot_connections: Annotated[int, whole_number(1, 256)] = option(
        "connection.pool.size", "The most connections that copy tables from the server at once.", 4
    )
    rows_per_second: Annotated[int | None, whole_number(1)] = option(
        "scan.snapshot.rows-per-second", "The most rows that copying reads from the server in a second.", None
    )
    chunk_rows: Annotated[int, whole_number(1)] = option(
        "scan.incremental.snapshot.chunk.size", "The rows in one chunk of a copy.", MappingSettings.chunk_rows
    )
    recopy_max_rows: Annotated[int, whole_number(0, 10**18 - 1)] = option(
        "scan.recopy.max-rows",
        "A table with more rows than this is not copied again until a user asks for it.",
        MappingSettings.recopy_max_rows,
    )
    startup_file: Name | None = option(
        "scan.startup.specific-offset.file", "The binlog file to start in.", None
    )
    startup_offset: Annotated[int | None, whole_number(4, 10**18 - 1)] = option(
        "scan.startup.specific-offset.pos", "The offset in that file at which a transaction starts.", None
    )
    startup_gtids: Name | None = option(
        "scan.startup.specific-offset.gtid-set", "The transactions to start after, in place of a file.", None
    )
    startup_millis: Annotated[int | None, whole_number(0, 10**14)] = option(
        "scan.startup.timestamp-millis",
        "The time to start from, in milliseconds since 1970. The binlog keeps whole seconds.",
        None,
    )
    startup_mode: Annotated[StartupMode, one_of(*(mode.value for mode in StartupMode))] = option(
        "scan.startup.mode",
        "Where a table's first rows come from: a copy, or the binlog from some point on.",
        StartupMode.INITIAL,
    )
    property_version: Annotated[int, whole_number(0, 1)] = option(
        "property-version", "With 1, TINYINT(1) is an integer unless another option says otherwise.", 0
    )
    tinyint1_as_boolean: OptionalSwitch = option(
        "catalog.table.treat-tinyint1-as-boolean",
        "Whether TINYINT(1) is a boolean. Unset, it is one until a value other than 0 and 1 shows up.",
        None,
    )
    metadata: Annotated[tuple[Metadata, ...], PlainValidator(_read_metadata)] = option(
        METADATA_COLUMNS,
        "Columns to add: op_ts, op_type, database_name or table_name, between semicolons.",
        (),
    )
    database_name: Name | None = option(
        "database-name", "In a hint: the source database, which must agree with the statement.", None
    )
    table_name: Name | None = option(
        "table-name", "In a hint: the source table, which must agree with the statement.", None
    )
    mutation: Annotated[Mutation, one_of(*(each.value for each in Mutation))] = option(
        "mutatetype", "As a target: what a row does to one that already has its key.", Mutation.UPDATE
    )
    ignore_deletes: Switch = option(
        "ignoredelete", "As a target: whether rows stay when the source deletes them.", False
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms",
        "As a target: how long changes may gather before they are written.",
        round(MappingSettings.flush_seconds * 1000),
    )
    flush_interval: Annotated[float | None, BeforeValidator(_read_interval)] = option(
        "sink.buffer-flush.interval",
        "As 'sink.buffer-flush.interval-ms', which it outranks, but a duration such as '1s'.",
        None,
    )

    @property
    def flags(self) -> Flags:
        if self.tinyint1_as_boolean is None:
            return Flags.INTEGER if self.property_version else Flags.BOOLEAN_WHILE_TRUE
        return Flags.BOOLEAN if self.tinyint1_as_boolean else Flags.INTEGER

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        startup = Startup(
            self.startup_mode,
            self.startup_file or "",
            self.startup_offset or 0,
            self.startup_gtids or "",
            self.startup_millis or 0,
        )
        return replace(
            settings,
            chunk_rows=self.chunk_rows,
            flags=self.flags,
            recopy_max_rows=self.recopy_max_rows,
            startup=startup,
            time_zone=self.server_time_zone or "UTC",
            metadata=self.metadata,
            column_rules=self.column_rules,
        )

    def apply_as_target(self, settings: MappingSettings) -> MappingSettings:
        return replace(
            settings,
            mutation=self.mutation,
            ignore_deletes=self.ignore_deletes,
            flush_seconds=self.flush_interval or self.flush_milliseconds / 1000,
        )

    def contradiction(self) -> tuple[str, str] | None:
        mode, prefix = self.startup_mode, "scan.startup.specific-offset"
        needs = {
            f"{prefix}.file": StartupMode.SPECIFIC,
            f"{prefix}.pos": StartupMode.SPECIFIC,
            f"{prefix}.gtid-set": StartupMode.SPECIFIC,
            "scan.startup.timestamp-millis": StartupMode.TIMESTAMP,
        }
        for key, wanted in needs.items():
            if self.value_of(key) is not None and mode is not wanted:
                return key, f"Remove it, or set 'scan.startup.mode' to '{wanted}'."
        if mode is StartupMode.SPECIFIC and not (
            self.startup_gtids or (self.startup_file and self.startup_offset)
        ):
            return (
                "scan.startup.mode",
                f"Give '{prefix}.file' and '{prefix}.pos' with it, or '{prefix}.gtid-set'.",
            )
        if mode is StartupMode.TIMESTAMP and self.startup_millis is None:
            return "scan.startup.mode", "Give 'scan.startup.timestamp-millis' with it."
        return super().contradiction()
