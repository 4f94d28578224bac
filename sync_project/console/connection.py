"""One catalog while one statement uses it."""

from collections.abc import Iterable
from functools import cached_property
from typing import cast

from sync_project.frontends.description import Option
from sync_project.interfaces.catalog import Catalog, TableDescription, TableEditor
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project.model.settings import MappingSettings
from sync_project.planning.catalogs import CatalogDeclaration
from sync_project.planning.configuration import Configuration, Configurer
from sync_project.planning.suggestions import did_you_mean


class Connection:
    def __init__(self, catalog: CatalogDeclaration, configurer: Configurer, hints: Iterable[Option]) -> None:
        self.catalog = catalog
        self._configurer = configurer
        self.configuration = configurer.configure(catalog, hints)
        self.options = self.configuration.options
        self.browser: Catalog = catalog.connector.browse(
            catalog.name, self.options, self.configuration.secrets
        )

    @property
    def editor(self) -> TableEditor:
        require_editable(self.catalog)
        return cast(TableEditor, self.browser)

    @property
    def default_database(self) -> str:
        return str(self.options.value_of(self.options.database_keys[0]))

    @property
    def time_zone(self) -> str:
        return self.options.apply_as_source(MappingSettings()).time_zone

    @cached_property
    def databases(self) -> list[str]:
        return self.browser.databases()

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
        """`schema` is for a name that gives none."""
        role = self.catalog.connector.target
        if role is None or not role.namespace_key:
            return TableName(database, written)
        prefix, dot, name = written.partition(".")
        if dot and not (prefix and name):
            raise SyncError("The name lacks a part beside its dot.", "Write `schema.table`.")
        default = schema or self.options.value_of(role.namespace_key)
        table = TableName(prefix, name) if dot else TableName(default, written)
        if role.reserved_namespaces.fullmatch(table.namespace):
            raise SyncError(
                f"The schema `{table.namespace}` is kept for the state of syncs or for the server itself.",
                "Choose another schema.",
            )
        return table

    def written_name(self, table: TableName) -> str:
        """Without `public.`, wherever the name then still means this table."""
        role = self.catalog.connector.target
        if role is None or not role.namespace_key:
            return table.name
        plain = table.namespace == role.default_namespace == self.options.value_of(role.namespace_key)
        return table.name if plain and "." not in table.name else str(table)

    def table_names(self, database: str) -> list[str]:
        return sorted(map(self.written_name, self.browser.tables(database)))

    def existing(self, database: str, table: TableName) -> TableDescription:
        if description := self.browser.describe(database, table):
            return description
        name = self.written_name(table)
        suggestion = did_you_mean(name, self.table_names(database))
        raise SyncError(
            f"The database `{database}` of catalog `{self.catalog.name}` has no table `{name}`.",
            f"{suggestion} Letter case matters, and a view is not a table.".lstrip(),
        )

    def close(self) -> None:
        self.browser.close()


def require_editable(catalog: CatalogDeclaration) -> None:
    if not catalog.connector.edits_tables:
        raise SyncError(
            f"Tables cannot be created, altered or dropped through the {catalog.type} catalog `{catalog.name}`.",
            "Use the server's own client.",
        )
