"""The connection to one catalog, which lasts for one statement."""

from collections.abc import Iterable
from functools import cached_property

from sync_project.connectors.common.options import METADATA_COLUMNS
from sync_project.frontends.description import Option
from sync_project.interfaces.catalog import TableDescription
from sync_project.model.errors import SyncError
from sync_project.model.schema import Column, TableName, TableSchema
from sync_project.model.settings import MappingSettings
from sync_project.model.types import DataType, Kind
from sync_project.planning.catalogs import CatalogDeclaration
from sync_project.planning.configuration import Configuration, Configurer
from sync_project.planning.naming import split_table_name
from sync_project.planning.suggestions import did_you_mean

_METADATA_TYPES = {
    "op_ts": DataType(Kind.INSTANT, scale=3),
    "hg_shard_id": DataType(Kind.INT),
    **dict.fromkeys(
        ("hg_binlog_lsn", "hg_binlog_event_type", "hg_binlog_timestamp_us"), DataType(Kind.BIGINT)
    ),
}


class Connection:
    def __init__(self, catalog: CatalogDeclaration, configurer: Configurer, hints: Iterable[Option]) -> None:
        self.catalog = catalog
        self._configurer = configurer
        self.configuration = configurer.configure(catalog, hints)
        self.options = self.configuration.options
        self.client = self.configuration.browse()
        self.default_database = str(self.options.value_of(self.options.database_keys[0]))
        self.source_settings = self.options.apply_as_source(MappingSettings())

    @property
    def metadata_columns(self) -> list[Column]:
        if METADATA_COLUMNS not in self.options.fields_by_key():
            return []
        names = self.options.value_of(METADATA_COLUMNS)
        return [Column(str(name), _METADATA_TYPES.get(name, DataType(Kind.TEXT))) for name in names]

    @cached_property
    def databases(self) -> list[str]:
        return self.client.databases()

    def layered(self, options: Iterable[Option]) -> Configuration:
        return self._configurer.configure(self.catalog, options)

    def require_database(self, database: str) -> None:
        source = self.catalog.connector.source
        unlisted = {self.default_database, *(source.system_databases if source else ())}
        if database not in unlisted and database not in self.databases:
            raise SyncError(
                f"The catalog `{self.catalog.name}` has no database `{database}`.",
                did_you_mean(database, self.databases) or "SHOW DATABASES lists those that the user may see.",
            )

    def table_name(self, database: str, written: str, schema: str | None = None) -> TableName:
        """`schema` is used if the name has none."""
        return split_table_name(self.configuration, database, written, schema)

    def written_name(self, table: TableName) -> str:
        """Leaves out `public.` where the shorter name means the same table."""
        role = self.catalog.connector.target
        if role is None or not role.namespace_key:
            return table.name
        plain = table.namespace == role.default_namespace == self.options.value_of(role.namespace_key)
        return table.name if plain and "." not in table.name else str(table)

    def label(self, database: str, table: TableName) -> str:
        return f"{self.catalog.name}.{database}.{self.written_name(table)}"

    def table_names(self, database: str) -> list[str]:
        return sorted(map(self.written_name, self.client.tables(database)))

    def existing(self, database: str, table: TableName) -> TableDescription:
        if description := self.client.describe(database, table):
            return description
        name = self.written_name(table)
        suggestion = did_you_mean(name, self.table_names(database))
        raise SyncError(
            f"The database `{database}` of catalog `{self.catalog.name}` has no table `{name}`.",
            f"{suggestion} Letter case matters, and a view is not a table.".lstrip(),
        )

    def close(self) -> None:
        self.client.close()


def no_column(table: str, name: str, schema: TableSchema) -> SyncError:
    remedy = did_you_mean(name, schema.names) or "DESCRIBE lists its columns."
    return SyncError(f"The table {table} has no column `{name}`.", remedy)
