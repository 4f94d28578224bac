"""Goes through the steps of a pipeline in order, and finds the catalog behind every name without any secret."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sync_project.frontends.description import (
    CreateCatalog,
    DatabaseTransfer,
    Name,
    Option,
    PipelineTransfer,
    QueryTransfer,
    Step,
    TableTransfer,
    Transfer,
    UseCatalog,
    UseDatabase,
)
from sync_project.model.errors import Place, SyncError
from sync_project.planning.catalogs import CatalogDeclaration, CatalogScope
from sync_project.planning.patterns import NamePattern
from sync_project.planning.roles import Role
from sync_project.planning.set_statement import check_setting


@dataclass(frozen=True)
class Location:
    """Where a name points. With no `database`, the options give it.

    `other_database` is set if the name was read as catalog.table but could also be database.table.
    `rival` is the catalog in use and such a database, if the name was read as that of another catalog.
    """

    catalog: CatalogDeclaration
    database: str | None
    place: Place
    other_database: str | None = None
    by_pattern: bool = False
    rival: tuple[CatalogDeclaration, str] | None = None


@dataclass(frozen=True)
class ResolvedTransfer:
    """A transfer with the catalogs behind its names, and the settings that are in force for it."""

    transfer: Transfer
    sources: tuple[Location, ...]
    target: Location
    settings: tuple[Option, ...]
    dimensions: tuple[Location, ...] = ()

    @property
    def locations(self) -> tuple[Location, ...]:
        return *self.sources, *self.dimensions, self.target


class Resolver:
    def __init__(self, catalogs: CatalogScope) -> None:
        self._catalogs = catalogs
        self._catalog: CatalogDeclaration | None = None
        self._database: str | None = None
        self._settings: dict[str, Option] = {}

    @property
    def settings(self) -> tuple[Option, ...]:
        return tuple(self._settings.values())

    def resolve(self, steps: Iterable[Step]) -> Iterator[ResolvedTransfer]:
        for step in steps:
            match step:
                case CreateCatalog():
                    self._catalogs.add(step)
                case UseCatalog(name):
                    self._catalog, self._database = self._catalogs.get(name.parts[0], name.place), None
                case UseDatabase(name):
                    location = self._locate_database(name)
                    self._catalog, self._database = location.catalog, location.database
                case Option():
                    check_setting(step)
                    self._settings[step.key] = step
                case TableTransfer(target, source):
                    into = self._locate_table(target, Role.MIRROR)
                    sources = self._by_pattern(source, 3) or (self._locate_table(source, Role.ORIGINAL),)
                    yield ResolvedTransfer(step, sources, into, self.settings)
                case DatabaseTransfer(target, source):
                    into = self._locate_database(target)
                    sources = self._by_pattern(source, 2) or (self._locate_database(source),)
                    yield ResolvedTransfer(step, sources, into, self.settings)
                case PipelineTransfer(target, source):
                    origin, into = (
                        Location(self._catalogs.get(name.parts[0], name.place), None, name.place)
                        for name in (source, target)
                    )
                    yield ResolvedTransfer(step, (origin,), into, self.settings)
                case QueryTransfer(target, source):
                    sources = self._by_pattern(source, 3) or (self._locate_table(source, Role.SOURCE),)
                    into = self._locate_table(target, Role.RESULT)
                    joined = tuple(self._locate_table(name, Role.DIMENSION) for name, _ in step.dimensions)
                    yield ResolvedTransfer(step, sources, into, self.settings, joined)

    def _by_pattern(self, name: Name, full_length: int) -> tuple[Location, ...]:
        """Returns nothing unless the name is a full one whose catalog part is a pattern."""
        pattern = NamePattern(name.parts[0], name.place, re.IGNORECASE)
        if len(name.parts) != full_length or not pattern.is_pattern:
            return ()
        catalogs = self._catalogs.matching(pattern, name.place)
        return tuple(Location(catalog, name.parts[1], name.place, by_pattern=True) for catalog in catalogs)

    def _locate_database(self, name: Name) -> Location:
        if len(name.parts) == 2:
            return Location(self._catalogs.get(name.parts[0], name.place), name.parts[1], name.place)
        return Location(self._current(name, "catalog.database"), name.parts[0], name.place)

    def _locate_table(self, name: Name, role: Role) -> Location:
        match name.parts:
            case (catalog, database, _):
                return Location(self._catalogs.get(catalog, name.place), database, name.place)
            case (qualifier, _):
                return self._locate_two_parts(name, qualifier, role)
        return Location(self._current(name, "catalog.database.table"), self._database, name.place)

    def _locate_two_parts(self, name: Name, qualifier: str, role: Role) -> Location:
        """Chooses between database.table and catalog.table without asking a server."""
        current = self._catalog
        if current and role.suits(current.connector):
            default = current.options.get(current.connector.options.database_keys[0])
            named = None if qualifier in (self._database, default) else self._catalogs.find(qualifier)
            if named is None or not role.suits(named.connector):
                return Location(current, qualifier, name.place)
            if named is current:
                return Location(current, None, name.place, other_database=qualifier)
            return Location(named, None, name.place, rival=(current, qualifier))
        if named := self._catalogs.find(qualifier):
            return Location(named, None, name.place)
        if current:
            return Location(current, qualifier, name.place)
        raise SyncError(
            f"There is no catalog `{qualifier}`, and none is in use to look for such a database in.",
            "Write the name in full, as catalog.database.table, or put USE CATALOG above it.",
            name.place,
        )

    def _current(self, name: Name, full_form: str) -> CatalogDeclaration:
        if self._catalog is None:
            raise SyncError(
                f"It is not clear which catalog `{name.parts[0]}` is in.",
                f"Write the name in full, as {full_form}, or put USE CATALOG above it.",
                name.place,
            )
        return self._catalog
