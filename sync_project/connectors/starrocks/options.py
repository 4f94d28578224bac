"""The options of a `starrocks` catalog."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, ClassVar, get_args

from pydantic import AfterValidator, BeforeValidator, model_validator

from sync_project.connectors.common.option_types import (
    Name,
    Switch,
    one_of,
    read_duration,
    read_endpoint,
    read_whole_number,
    whole_number,
)
from sync_project.connectors.common.options import CatalogOptions, MergeRule, keep_first, option, strictest
from sync_project.connectors.common.target_options import TargetOptions
from sync_project.connectors.mysql.options import SslMode
from sync_project.connectors.starrocks.clauses import read_clauses
from sync_project.model.errors import SyncError
from sync_project.model.settings import MappingSettings, Mutation, Pace, SinkCapabilities

STARROCKS_CAPABILITIES = SinkCapabilities(atomic=False, makes_tables=True, shares_tables=True)
STARROCKS_DATABASES = re.compile(r"(?i)information_schema|sys|_statistics_")
SQL_PORT, HTTP_PORT = 9030, 8030

_PROPERTIES = "starrocks.create.table.properties"
_MOST_BATCH_BYTES = 256 << 20  # three batches can be in memory at once


@dataclass(frozen=True)
class TableOptions:
    """What a statement says of its tables and their loads. `MappingSettings.table_options` holds it by field name."""

    clauses: str = ""
    time_zone: str = "UTC"
    two_phase: bool = False
    timeout: int = 120
    max_rows: int = 500_000
    max_bytes: int = 8 << 20

    @classmethod
    def read(cls, pairs: Iterable[tuple[str, str]]) -> "TableOptions":
        return cls(**{name: json.loads(value) for name, value in pairs})

    def pairs(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, json.dumps(value)) for name, value in asdict(self).items())


def _address(text: str, port: int) -> str:
    return read_endpoint(text, port, f"Give each frontend as host or host:port, such as 'fe1:{port}'.")


def _listed(value: object) -> list[str]:
    return [part.strip() for part in re.split("[,;]", str(value)) if part.strip()] or [""]


def _read_frontends(value: object) -> str:
    return ",".join(_address(part, SQL_PORT) for part in _listed(value))


def _read_jdbc_url(value: object) -> str:
    url = re.fullmatch(
        r"(?i)jdbc:(?:mysql|starrocks)(?::loadbalance)?://([^/?]+)(?:/[^?]*)?(\?.*)?", str(value)
    )
    if not url:
        raise ValueError("Give jdbc:mysql://host:port, with commas between several frontends.")
    if url[2]:
        raise ValueError(
            "Remove the ? and what follows. 'username', 'password' and 'ssl-mode' take its place."
        )
    return _read_frontends(url[1])


def _read_load_url(value: object) -> tuple[str, ...]:
    parts = (re.fullmatch(r"(?is)(https?://)?(.*?)/?", part) for part in _listed(value))
    return tuple((part[1] or "").lower() + _address(part[2], HTTP_PORT) for part in parts if part)


def _read_label_prefix(value: object) -> object:
    if not re.fullmatch(r"[-\w]{1,64}", str(value), re.ASCII):
        raise ValueError("Give up to 64 letters, digits, hyphens and underscores.")
    return value


def _read_socket_timeout(value: object) -> int | None:
    return None if value in (None, "-1") else read_whole_number(value, 100, 2**31 - 1)


def _read_no_ratio(value: object) -> object:
    if not re.fullmatch(r"0(\.0*)?", str(value)):
        raise ValueError("Give 0. A row that is filtered out would leave the target unlike the source.")
    return value


def _checked_clauses(text: str) -> str:
    read_clauses(text)
    return text


Duration = Annotated[
    float | None, BeforeValidator(lambda value: None if value is None else read_duration(value))
]
Semantic = Annotated[str, one_of("at-least-once", "exactly-once")]


class StarRocksOptions(TargetOptions):
    address_keys = ("endpoint",)
    database_keys = ("dbname", "database-name")
    statement_keys = frozenset({"database-name", "table-name"})
    tuning_keys = TargetOptions.tuning_keys | {
        "execution.checkpointing.interval",
        "execution.checkpointing.mode",
        "execution.checkpointing.timeout",
        "ignoredelete",
        "mutatetype",
        "sink.buffer-flush.max-bytes",
        "sink.buffer-flush.max-rows",
        "sink.parallelism",
        "sink.semantic",
    }
    merge_rules: ClassVar[Mapping[str, MergeRule]] = {
        **CatalogOptions.merge_rules,
        "ssl-mode": strictest(*get_args(SslMode)),
        "load-url": lambda first, second: tuple(dict.fromkeys((*first, *second))),
        **dict.fromkeys(
            (
                "sink.connect.timeout-ms",
                "sink.label-prefix",
                "sink.max-retries",
                "sink.parallelism",
                "sink.retry.interval-ms",
                "sink.socket.timeout-ms",
                "sink.wait-for-continue.timeout-ms",
            ),
            keep_first,
        ),
    }

    endpoint: Annotated[str, BeforeValidator(_read_frontends)] = option(
        "endpoint",
        "The frontends' SQL ports, as host or host:port between commas. The port defaults to 9030.",
    )
    jdbc_url: Annotated[str, BeforeValidator(_read_jdbc_url)] = option(
        "jdbc-url", "jdbc:mysql://host:port,... in place of 'endpoint', with no parameters and no secret.", ""
    )
    load_url: Annotated[tuple[str, ...], BeforeValidator(_read_load_url)] = option(
        "load-url",
        "The frontends' HTTP ports, between semicolons, as http:// or https://. By default 8030 on the same hosts.",
        (),
    )
    dbname: Name = option("dbname", "The database of names that give none.")
    ssl_mode: Annotated[SslMode, one_of(*get_args(SslMode))] = option(
        "ssl-mode", "Whether to use TLS, and how much of the server's certificate to check.", "preferred"
    )
    database_name: Name | None = option("database-name", "In WITH: the database that is written.", None)
    table_name: Name | None = option("table-name", "In the WITH of a CTAS: the table that is written.", None)
    table_mode: Annotated[str, one_of("normal", "simple")] = option(
        "starrocks.create.table.mode", "With simple, engine, key and distribution are never given.", "normal"
    )
    clauses: Annotated[str, AfterValidator(_checked_clauses)] = option(
        _PROPERTIES, "What follows the columns in the CREATE TABLE.", ""
    )
    mutation: Annotated[Mutation, one_of(*(each.value for each in Mutation))] = option(
        "mutatetype", "For an INSERT: what a row does to one that already has its key.", Mutation.UPDATE
    )
    ignore_deletes: Switch = option(
        "ignoredelete", "For an INSERT: whether rows stay when the source deletes them.", False
    )

    semantic: Semantic = option(
        "sink.semantic", "With exactly-once, loads are transactions at each checkpoint.", "at-least-once"
    )
    checkpoint_interval: Duration = option(
        "execution.checkpointing.interval", "Under exactly-once, how long changes gather.", None
    )
    checkpoint_timeout: Duration = option(
        "execution.checkpointing.timeout", "Under exactly-once, how long a transaction may take.", None
    )
    checkpoint_mode: Semantic = option(
        "execution.checkpointing.mode", "With at-least-once, checkpoints use plain loads.", "exactly-once"
    )
    flush_milliseconds: Annotated[int, whole_number(0, 3_600_000)] = option(
        "sink.buffer-flush.interval-ms", "How long changes may gather before they are written.", 5000
    )
    max_rows: Annotated[int, whole_number(1, 5_000_000)] = option(
        "sink.buffer-flush.max-rows", "The most rows in one request.", TableOptions.max_rows
    )
    max_bytes: Annotated[int, whole_number(1024, 10 << 30)] = option(
        "sink.buffer-flush.max-bytes",
        "How much binlog may gather, up to 256 MiB, and the size of a request, up to 90 MiB. "
        "Under a backlog, a run takes up to 40 times as much memory.",
        TableOptions.max_bytes,
    )
    load_timeout: Annotated[int, whole_number(1, 259_200)] = option(
        "sink.properties.timeout", "How many seconds a load may take.", TableOptions.timeout
    )
    parallelism: Annotated[int, whole_number(1, 64)] = option(
        "sink.parallelism", "How many tables are loaded at once.", 4
    )
    label_prefix: Annotated[str, BeforeValidator(_read_label_prefix)] = option(
        "sink.label-prefix", "What the labels of loads start with.", "sync"
    )
    max_retries: Annotated[int, whole_number(0, 1000)] = option(
        "sink.max-retries", "How often a load is sent again before the sync reconnects.", 3
    )
    retry_milliseconds: Annotated[int, whole_number(1, 3_600_000)] = option(
        "sink.retry.interval-ms", "The first pause before a load is sent again. Later ones double.", 1000
    )
    connect_milliseconds: Annotated[int, whole_number(100, 3_600_000)] = option(
        "sink.connect.timeout-ms", "How long to wait for an HTTP connection.", 10_000
    )
    continue_milliseconds: Annotated[int, whole_number(100, 3_600_000)] = option(
        "sink.wait-for-continue.timeout-ms", "How long to wait until a load's rows are asked for.", 30_000
    )
    socket_milliseconds: Annotated[int | None, BeforeValidator(_read_socket_timeout)] = option(
        "sink.socket.timeout-ms",
        "How long to wait for a load's reply. With -1, as long as it may take.",
        None,
    )

    strict_mode: Annotated[str, one_of("true")] = option(
        "sink.properties.strict_mode", "Only true: otherwise values that do not fit become NULL.", "true"
    )
    filter_ratio: Annotated[str, BeforeValidator(_read_no_ratio)] = option(
        "sink.properties.max_filter_ratio", "Only 0: no row may be left out.", "0"
    )

    @property
    def sql_addresses(self) -> list[tuple[str, int]]:
        parts = (address.rpartition(":") for address in self.endpoint.split(","))
        return [(host.strip("[]"), int(port)) for host, _, port in parts]

    @property
    def load_urls(self) -> list[str]:
        """A password that must not cross the SQL port in the clear must not cross this one so either."""
        scheme = "http" if self.ssl_mode in ("disabled", "preferred") else "https"
        usual = (f"{address.rpartition(':')[0]}:{HTTP_PORT}" for address in self.endpoint.split(","))
        return [url if "://" in url else f"{scheme}://{url}" for url in self.load_url or usual]

    def apply_to(self, settings: MappingSettings) -> MappingSettings:
        settings, exact = super().apply_to(settings), self.semantic == "exactly-once"
        seconds = (exact and self.checkpoint_interval) or settings.flush_seconds
        timeout = min(max(round((exact and self.checkpoint_timeout) or self.load_timeout), 1), 259_200)
        two_phase = exact and self.checkpoint_mode == "exactly-once"
        table = TableOptions(
            self.clauses, settings.time_zone, two_phase, timeout, self.max_rows, self.max_bytes
        )
        pace = Pace(min(self.max_bytes, _MOST_BATCH_BYTES), save_seconds=max(seconds, 60), poll_seconds=2)
        return replace(settings, flush_seconds=seconds, pace=pace, table_options=table.pairs())

    def apply_as_target(self, settings: MappingSettings) -> MappingSettings:
        if not settings.shares_table and (self.ignore_deletes or self.mutation is not Mutation.UPDATE):
            raise SyncError(
                "On StarRocks, 'mutatetype' and 'ignoredelete' are only for INSERT INTO.",
                "Move them to a hint after an INSERT's target. 'sink.soft-delete' keeps a mirror's deleted rows.",
            )
        return replace(self.apply_to(settings), mutation=self.mutation, ignore_deletes=self.ignore_deletes)

    def contradiction(self) -> tuple[str, str] | None:
        given = read_clauses(self.clauses)
        if self.table_mode == "simple" and (
            given.engine or given.key or given.partition or given.distribution
        ):
            return _PROPERTIES, (
                "Simple mode sets the engine, the key and the distribution itself, and has no partitions. "
                "Remove those, or set 'starrocks.create.table.mode' to 'normal'."
            )
        return None

    @model_validator(mode="before")
    @classmethod
    def _jdbc_url_names_the_server(cls, given: Any) -> Any:
        try:
            return {**given, "endpoint": _read_jdbc_url(given["jdbc-url"])}
        except (KeyError, TypeError, ValueError):  # the field itself tells what is wrong with it
            return given
