"""Finds what the names of one statement mean. Unlike a sync's planner, it may ask a server."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sync_project.console.connection import Connection
from sync_project.frontends.description import Name, Option
from sync_project.model.errors import SyncError
from sync_project.planning.catalogs import CatalogDeclaration, CatalogScope
from sync_project.planning.configuration import Configurer
from sync_project.planning.option_keys import own_options
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.translation import translate


@dataclass(frozen=True)
class InUse:
    """What USE has chosen. With no `database`, it is the catalog's default."""

    catalog: str | None = None
    database: str | None = None


class Scope:
    """Files are read and connections made anew for each statement, so a prompt never goes stale."""

    def __init__(self, root: Path, in_use: InUse) -> None:
        self.catalogs = CatalogScope(root)
        self.in_use = in_use
        self._configurer = Configurer(root, {})
        self._connections: dict[tuple[str, Sequence[Option]], Connection] = {}

    def connect(self, catalog: CatalogDeclaration, hints: tuple[Option, ...] = ()) -> Connection:
        if (catalog.name, hints) not in self._connections:
            model = catalog.connector.options
            connection = Connection(
                catalog, self._configurer, own_options(translate(hints, catalog.type), model, model)
            )
            self._connections[catalog.name, hints] = connection
        return self._connections[catalog.name, hints]

    def catalog(self, name: str | None) -> CatalogDeclaration:
        """With no name, returns the catalog in use."""
        name = self.in_use.catalog if name is None else name
        if name is None:
            raise SyncError(
                "No catalog is in use.", "Put a catalog in front of the name, or run USE CATALOG."
            )
        if catalog := self.catalogs.find(name):
            return catalog
        raise self.no_catalog(name)

    def no_catalog(self, name: str) -> SyncError:
        remedy = did_you_mean(name, self.catalogs.stored_names) or "CREATE CATALOG makes one."
        return SyncError(f"There is no catalog `{name}`.", remedy)

    def database(self, parts: Sequence[str]) -> tuple[CatalogDeclaration, str]:
        """`parts` is `catalog.database`, one of the two, or empty. The database need not exist."""
        match parts:
            case (catalog, database):
                return self.catalog(catalog), database
            case (either,):
                return self._catalog_or_database(either)
        current = self.catalog(None)
        return current, self.in_use.database or _default_database(current)

    def table(self, name: Name) -> tuple[CatalogDeclaration, str, str]:
        return *self.database(name.parts[:-1]), name.parts[-1]

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _catalog_or_database(self, name: str) -> tuple[CatalogDeclaration, str]:
        if self.in_use.catalog is None:
            named = self.catalog(name)
            return named, _default_database(named)
        current = self.catalog(None)
        is_current = name in (self.in_use.database, _default_database(current))
        if is_current or not (other := self.catalogs.find(name)):
            return current, name
        if name in self.connect(current).databases:
            raise SyncError(
                f"`{name}` could be the catalog of that name or a database of `{current.name}`.",
                "Write both the catalog and the database.",
            )
        return other, _default_database(other)


def _default_database(catalog: CatalogDeclaration) -> str:
    # If the option is missing, connecting reports that.
    return catalog.connector.options.database_in(catalog.options)
