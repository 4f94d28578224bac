"""Goes through a script in order, and finds the catalog behind every name. Needs no secret."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sync_project.frontends.sql.statements import (
    AlterTable,
    CreateCatalog,
    CreateDatabaseAs,
    CreateTable,
    CreateTableAs,
    Describe,
    DropCatalog,
    DropTable,
    InsertSelect,
    InsertValues,
    Name,
    Option,
    OtherStatement,
    SelectText,
    SetOption,
    Show,
    Statement,
    StatementSet,
    UseCatalog,
    UseDatabase,
)
from sync_project.model.errors import Place, SyncError
from sync_project.planning.catalogs import CatalogDeclaration, CatalogScope, unalterable
from sync_project.planning.name_pattern import NamePattern
from sync_project.planning.references import hints_of, name_of
from sync_project.planning.roles import Role
from sync_project.planning.set_statement import check_setting

if TYPE_CHECKING:
    from sync_project.query import Select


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
class Insert:
    """An INSERT INTO whose SELECT is parsed. `options` follow the target, and `hints` the source."""

    target: Name
    source: Name
    options: tuple[Option, ...]
    hints: tuple[Option, ...]
    columns: tuple[str, ...]
    select: "Select"
    place: Place


@dataclass(frozen=True)
class Transfer:
    """A CTAS, CDAS or INSERT, with the SET statements that are in force for it."""

    statement: CreateTableAs | CreateDatabaseAs | Insert
    sources: tuple[Location, ...]
    target: Location
    settings: tuple[Option, ...]
    dimensions: tuple[Location, ...] = ()

    @property
    def locations(self) -> tuple[Location, ...]:
        return *self.sources, *self.dimensions, self.target


class Session:
    def __init__(self, catalogs: CatalogScope) -> None:
        self._catalogs = catalogs
        self._catalog: CatalogDeclaration | None = None
        self._database: str | None = None
        self._settings: dict[str, Option] = {}

    @property
    def settings(self) -> tuple[Option, ...]:
        return tuple(self._settings.values())

    def run(self, statements: Iterable[Statement]) -> Iterator[Transfer]:
        for statement in statements:
            match statement:
                case CreateCatalog():
                    self._catalogs.add(statement)
                case UseCatalog(name):
                    self._catalog, self._database = self._catalogs.get(name.parts[0], name.place), None
                case UseDatabase(name):
                    location = self._locate_database(name)
                    self._catalog, self._database = location.catalog, location.database
                case SetOption(option):
                    check_setting(option)
                    self._settings[option.key] = option
                case StatementSet():
                    yield from self.run(statement.statements)
                case CreateTableAs():
                    target = self._locate_table(statement.target, Role.MIRROR)
                    sources = self._by_pattern(statement.source, 3) or (
                        self._locate_table(statement.source, Role.ORIGINAL),
                    )
                    yield Transfer(statement, sources, target, self.settings)
                case CreateDatabaseAs():
                    target = self._locate_database(statement.target)
                    sources = self._by_pattern(statement.source, 2) or (
                        self._locate_database(statement.source),
                    )
                    yield Transfer(statement, sources, target, self.settings)
                case InsertSelect():
                    yield self._insert(statement)
                case (
                    CreateTable()
                    | AlterTable()
                    | DropTable()
                    | DropCatalog()
                    | Show()
                    | Describe()
                    | SelectText()
                    | InsertValues()
                ):
                    raise SyncError(
                        f"{statement.title} does not belong in a sync script, which is run again at every start.",
                        "Run it once with `sync-project sql`, and take it out of the script.",
                        statement.place,
                    )
                case OtherStatement("ALTER CATALOG", place):
                    raise unalterable(place)
                case OtherStatement(kind, place):
                    raise SyncError(
                        f"{kind} is not supported in a sync script.",
                        "Use CREATE TABLE ... AS TABLE to sync a table, CREATE DATABASE ... AS DATABASE "
                        "to sync a database, or INSERT INTO ... SELECT to sync a query.",
                        place,
                    )

    def _insert(self, written: InsertSelect) -> Transfer:
        from sync_project.query import parse_select

        select = parse_select(written.select.text, written.select.place)
        assert select.source is not None  # only a batch may do without
        source, hints = name_of(select.source), hints_of(select.source)
        return Transfer(
            Insert(written.target, source, written.options, hints, written.columns, select, written.place),
            self._by_pattern(source, 3) or (self._locate_table(source, Role.SOURCE),),
            self._locate_table(written.target, Role.RESULT),
            self.settings,
            tuple(self._locate_table(name_of(each), Role.DIMENSION) for each in select.dimensions),
        )

    def _by_pattern(self, name: Name, full_length: int) -> tuple[Location, ...]:
        """The sources of a full name whose catalog part is a pattern."""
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
