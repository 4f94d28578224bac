"""The catalog types. Drivers are imported only when an endpoint connects."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sync_project.connectors.common.options import METADATA_COLUMNS, CatalogOptions
from sync_project.connectors.duckdb.options import (
    DUCKDB_CAPABILITIES,
    DUCKDB_SCHEMA,
    DUCKDB_SCHEMAS,
    DuckDbOptions,
)
from sync_project.connectors.hologres.options import HOLOGRES_CAPABILITIES, HOLOGRES_SCHEMAS, HologresOptions
from sync_project.connectors.iceberg.options import ICEBERG_CAPABILITIES, RESERVED_NAMESPACES, IcebergOptions
from sync_project.connectors.mysql.options import MYSQL_CAPABILITIES, SYSTEM_DATABASES, MySqlOptions
from sync_project.connectors.postgres.options import (
    DEFAULT_SCHEMA,
    POSTGRES_CAPABILITIES,
    RESERVED_SCHEMAS,
    PostgresOptions,
)
from sync_project.connectors.starrocks.options import (
    STARROCKS_CAPABILITIES,
    STARROCKS_DATABASES,
    StarRocksOptions,
)
from sync_project.model.errors import SyncError
from sync_project.model.settings import SinkCapabilities

if TYPE_CHECKING:
    from sync_project.interfaces.catalog import Catalog, TableEditor
    from sync_project.interfaces.sink import Sink
    from sync_project.interfaces.source import Source


@dataclass(frozen=True)
class SourceRole:
    """`connect` takes the catalog's name, its options, a database, a consumer and the values to mask.

    A source with no `namespace_key` covers a whole server, and needs neither database nor consumer. Any other
    is one database, and keeps its place in the log under the consumer's name. Statements share it only if
    they agree on `reading_keys`. With `mirrors`, it can be the source of a CTAS or CDAS, and has logical tables.
    """

    connect: Callable[[str, Any, str, str, Collection[str]], "Source"]
    system_databases: frozenset[str] = frozenset()
    mirrors: bool = False
    default_namespace: str = ""
    namespace_key: str = ""
    reading_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class TargetRole:
    """`connect` takes the catalog's name, its options, a database and the values to mask in messages.

    A server with no schemas has no `namespace_key`, and its tables' namespace is their database.
    `table_key` is an option that names the table of a CTAS in the statement's place.
    """

    connect: Callable[[str, Any, str, Collection[str]], "Sink"]
    capabilities: SinkCapabilities
    default_namespace: str
    namespace_key: str
    reserved_namespaces: re.Pattern[str]
    table_key: str = ""


@dataclass(frozen=True)
class Connector:
    """`browse` takes the catalog's name, its options and the values to mask in messages.

    What it returns is a `RowStore`, and with `edits_tables` a `TableEditor`.
    """

    options: type[CatalogOptions]
    browse: Callable[[str, Any, Collection[str]], "Catalog"]
    edits_tables: bool = False
    source: SourceRole | None = None
    target: TargetRole | None = None


def _read_mysql(
    catalog: str, options: MySqlOptions, _database: str, _consumer: str, secrets: Collection[str]
) -> "Source":
    from sync_project.connectors.mysql.source.source import MySqlSource

    return MySqlSource(catalog, options, secrets)


def _read_postgres(
    catalog: str, options: PostgresOptions, database: str, consumer: str, secrets: Collection[str]
) -> "Source":
    from sync_project.connectors.postgres.source.source import PostgresSource

    return PostgresSource(catalog, options, database, consumer, secrets)


def _read_hologres(
    catalog: str, options: HologresOptions, database: str, consumer: str, secrets: Collection[str]
) -> "Source":
    from sync_project.connectors.hologres.source.source import HologresSource

    return HologresSource(catalog, options, database, consumer, secrets)


def _connect_mysql(catalog: str, options: MySqlOptions, database: str, secrets: Collection[str]) -> "Sink":
    from sync_project.connectors.mysql.sink.sink import MySqlSink

    return MySqlSink(catalog, options, database, secrets)


def _connect_postgres(
    catalog: str, options: PostgresOptions, database: str, secrets: Collection[str]
) -> "Sink":
    from sync_project.connectors.postgres.sink.sink import PostgresSink

    return PostgresSink(catalog, options, database, secrets)


def _connect_hologres(
    catalog: str, options: HologresOptions, database: str, secrets: Collection[str]
) -> "Sink":
    from sync_project.connectors.hologres.sink.sink import HologresSink

    return HologresSink(catalog, options, database, secrets)


def _connect_starrocks(
    catalog: str, options: StarRocksOptions, database: str, secrets: Collection[str]
) -> "Sink":
    from sync_project.connectors.starrocks.sink.sink import StarRocksSink

    return StarRocksSink(catalog, options, database, secrets)


def _connect_duckdb(catalog: str, options: DuckDbOptions, database: str, secrets: Collection[str]) -> "Sink":
    from sync_project.connectors.duckdb.sink.sink import DuckDbSink

    return DuckDbSink(catalog, options, database, secrets)


def _browse_duckdb(catalog: str, options: DuckDbOptions, secrets: Collection[str]) -> "Catalog":
    from sync_project.connectors.duckdb.catalog import DuckDbCatalog

    return DuckDbCatalog(catalog, options, secrets)


def _connect_iceberg(
    catalog: str, options: IcebergOptions, database: str, secrets: Collection[str]
) -> "Sink":
    _need_pyiceberg(catalog)
    from sync_project.connectors.iceberg.sink.sink import IcebergSink

    return IcebergSink(catalog, options, database, secrets)


def _browse_iceberg(catalog: str, options: IcebergOptions, secrets: Collection[str]) -> "Catalog":
    _need_pyiceberg(catalog)
    from sync_project.connectors.iceberg.catalog import IcebergCatalog

    return IcebergCatalog(catalog, options, secrets)


def _need_pyiceberg(catalog: str) -> None:
    if not find_spec("pyiceberg"):
        raise SyncError(
            f"The catalog `{catalog}` needs pyiceberg, which is not installed.",
            "Install sync-project with its extra [iceberg].",
        )


def _browse_mysql(catalog: str, options: MySqlOptions, secrets: Collection[str]) -> "Catalog":
    from sync_project.connectors.mysql.catalog import MySqlCatalog

    return MySqlCatalog(catalog, options, secrets)


def _browse_postgres(catalog: str, options: PostgresOptions, secrets: Collection[str]) -> "TableEditor":
    from sync_project.connectors.postgres.catalog import PostgresCatalog

    return PostgresCatalog(catalog, options, secrets)


def _browse_hologres(catalog: str, options: HologresOptions, secrets: Collection[str]) -> "TableEditor":
    from sync_project.connectors.hologres.catalog import HologresCatalog

    return HologresCatalog(catalog, options, secrets)


def _browse_starrocks(catalog: str, options: StarRocksOptions, secrets: Collection[str]) -> "Catalog":
    from sync_project.connectors.starrocks.catalog import StarRocksCatalog

    return StarRocksCatalog(catalog, options, secrets)


CONNECTORS: Mapping[str, Connector] = {
    "mysql": Connector(
        MySqlOptions,
        _browse_mysql,
        source=SourceRole(_read_mysql, SYSTEM_DATABASES, mirrors=True),
        target=TargetRole(
            _connect_mysql,
            MYSQL_CAPABILITIES,
            "",
            "",
            re.compile("|".join(sorted(SYSTEM_DATABASES)), re.IGNORECASE),
        ),
    ),
    "postgres": Connector(
        PostgresOptions,
        _browse_postgres,
        edits_tables=True,
        source=SourceRole(
            _read_postgres,
            default_namespace=DEFAULT_SCHEMA,
            namespace_key="schemaname",
            reading_keys=("binlog",),
        ),
        target=TargetRole(
            _connect_postgres, POSTGRES_CAPABILITIES, DEFAULT_SCHEMA, "schemaname", RESERVED_SCHEMAS
        ),
    ),
    "hologres": Connector(
        HologresOptions,
        _browse_hologres,
        edits_tables=True,
        source=SourceRole(
            _read_hologres,
            default_namespace=DEFAULT_SCHEMA,
            namespace_key="schemaname",
            reading_keys=("binlog", "cdcmode", "binlogstartupmode", "starttime", METADATA_COLUMNS),
        ),
        target=TargetRole(
            _connect_hologres, HOLOGRES_CAPABILITIES, DEFAULT_SCHEMA, "schemaname", HOLOGRES_SCHEMAS
        ),
    ),
    "starrocks": Connector(
        StarRocksOptions,
        _browse_starrocks,
        target=TargetRole(
            _connect_starrocks, STARROCKS_CAPABILITIES, "", "", STARROCKS_DATABASES, table_key="table-name"
        ),
    ),
    "duckdb": Connector(
        DuckDbOptions,
        _browse_duckdb,
        target=TargetRole(_connect_duckdb, DUCKDB_CAPABILITIES, DUCKDB_SCHEMA, "schemaname", DUCKDB_SCHEMAS),
    ),
    "iceberg": Connector(
        IcebergOptions,
        _browse_iceberg,
        target=TargetRole(_connect_iceberg, ICEBERG_CAPABILITIES, "", "", RESERVED_NAMESPACES),
    ),
}
