"""The options of a `postgres` catalog."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import BeforeValidator

from sync_project.connectors.common.option_types import (
    Name,
    Switch,
    one_of,
    read_endpoint,
    whole_number,
)
from sync_project.connectors.common.options import CatalogOptions, MergeRule, option, strictest
from sync_project.connectors.common.target_options import TargetOptions
from sync_project.model.settings import MappingSettings, Mutation, SinkCapabilities, Startup, StartupMode

POSTGRES_CAPABILITIES = SinkCapabilities(
    atomic=True, makes_tables=True, shares_tables=True, makes_indexes=True, takes_helpers=True
)
DEFAULT_SCHEMA = "public"
RESERVED_SCHEMAS = re.compile(r"_sync|information_schema|pg_.*")

SslMode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]


def endpoint_reader(default_port: int) -> BeforeValidator:
    remedy = "Give host or host:port, such as 'db1:5432' or '[::1]:5432', not a URL."
    return BeforeValidator(lambda value: read_endpoint(value, default_port, remedy))


class PostgresOptions(TargetOptions):
    address_keys = ("endpoint",)
    database_keys = ("dbname",)
    tuning_keys = TargetOptions.tuning_keys | {
        "schemaname",
        "enabletypenormalization",
        "mutatetype",
        "ignoredelete",
    }
    merge_rules: ClassVar[Mapping[str, MergeRule]] = {
        **CatalogOptions.merge_rules,
        "ssl-mode": strictest(*get_args(SslMode)),
    }

    endpoint: Annotated[str, endpoint_reader(5432)] = option(
        "endpoint", "The server, as host or host:port. The port defaults to 5432."
    )
    dbname: Name = option("dbname", "The database of names that give none.")
    ssl_mode: Annotated[SslMode, one_of(*get_args(SslMode))] = option(
        "ssl-mode", "Whether to use TLS, and how much of the server's certificate to check.", "prefer"
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms",
        "How long changes may gather before they are written. With 0, they go as soon as the target is free.",
        0,
    )
    schemaname: Name = option("schemaname", "The schema of tables whose names give none.", DEFAULT_SCHEMA)
    normalize_types: Switch = option(
        "enabletypenormalization",
        "Whether integers become bigint, strings text and floats double precision. A change copies the table again.",
        False,
    )
    mutation: Annotated[Mutation, one_of(*(each.value for each in Mutation))] = option(
        "mutatetype",
        "insertorreplace also resets a row's other columns; insertorignore ignores updates.",
        Mutation.UPDATE,
    )
    ignore_deletes: Switch = option(
        "ignoredelete", "Whether rows stay through deletes, TRUNCATE and new copies.", False
    )
    binlog: Switch = option(
        "binlog",
        "Whether an INSERT follows the table's changes, instead of reading it whole on request.",
        False,
    )

    @property
    def host(self) -> str:
        return self.endpoint.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.endpoint.rpartition(":")[2])

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        return replace(
            super().apply_to(settings),
            normalize_types=self.normalize_types,
            mutation=self.mutation,
            ignore_deletes=self.ignore_deletes,
        )

    def apply_as_source(self, settings: MappingSettings) -> MappingSettings:
        """`settings` with what these options say about reading."""
        mode = StartupMode.INITIAL if self.binlog else StartupMode.SNAPSHOT
        return replace(settings, batch=not self.binlog, startup=Startup(mode))
