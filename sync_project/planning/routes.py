"""Routes turn a statement and its sources' tables into table mappings."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from sync_project.interfaces.plan import DatabaseEndpoint, SourceEndpoint, TableMapping, TargetEndpoint
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import Listing, TableName
from sync_project.model.settings import MappingSettings
from sync_project.planning.migration_tables import without_migration_tables
from sync_project.planning.patterns import NamePattern, TableFilter
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.table_rules import Naming, Shaping, name_collision

Listings = Mapping[SourceEndpoint, Listing]

_CHECK_NAME = "Check the name, its letter case, and that the user has the SELECT privilege on it."
_CHECK_PATTERN = "A pattern must match the whole name, in its letter case; .* stands for any text."
_USE_TABLES = "Only tables have changes in the binlog, so sync the tables that the view reads."


@dataclass(frozen=True, eq=False)
class Origin:
    """One catalog that a statement reads. `by_pattern` says that a pattern chose the catalog.

    For a source that is one database, `database` is the schema.
    """

    endpoint: SourceEndpoint
    database: NamePattern
    shaping: Shaping
    system_databases: frozenset[str]
    by_pattern: bool = False

    def selects(self, database: str) -> bool:
        named = database == self.database.text
        return named or (self.database.matches(database) and database.lower() not in self.system_databases)

    def tables_among(self, tables: Collection[TableName]) -> Iterator[TableName]:
        """Yields the tables of the selected databases, in sorted order."""
        by_database: dict[str, set[str]] = defaultdict(set)
        for table in tables:
            by_database[table.namespace].add(table.name)
        for database in sorted(filter(self.selects, by_database)):
            yield from (TableName(database, name) for name in without_migration_tables(by_database[database]))

    def shard(self, table: TableName) -> tuple[tuple[str, str], ...]:
        catalog = [("_catalog_name", self.endpoint.catalog)] if self.by_pattern else []
        return (*catalog, ("_db_name", table.namespace), ("_table_name", table.name))


@dataclass(frozen=True, eq=False)
class BaseRoute:
    """`place` is where the statement starts, and `source_place` where it names its source."""

    origins: tuple[Origin, ...]
    target: TargetEndpoint
    namespace: str
    place: Place
    source_place: Place

    @property
    def sources(self) -> tuple[SourceEndpoint, ...]:
        return tuple(dict.fromkeys(origin.endpoint for origin in self.origins))

    @property
    def settings(self) -> MappingSettings:
        return self.origins[0].shaping.settings

    def warnings(self, listings: Listings) -> list[str]:
        return []

    def reads_the_same(self, other: "BaseRoute") -> bool:
        return [(o.endpoint, o.database.text) for o in self.origins] == [
            (o.endpoint, o.database.text) for o in other.origins
        ]

    def shard_pattern(self, mapping: TableMapping) -> str:
        """What the shards of a logical table are chosen by, for people to read."""
        database = next(each.database.text for each in self.origins if each.endpoint == mapping.source)
        return f"{database}.{self._name_pattern(mapping)}"

    def _name_pattern(self, mapping: TableMapping) -> str:
        return mapping.table.name

    def _shaping(self, origin: Origin, table: TableName) -> Shaping:
        return origin.shaping

    def _mapping(
        self, origin: Origin, table: TableName, target: TableName, merged_name: str = "", *, logical: bool
    ) -> TableMapping:
        shard, shaping = origin.shard(table) if logical else (), self._shaping(origin, table)
        query = shaping.query_of(table)
        return TableMapping(
            origin.endpoint,
            table,
            self.target,
            target,
            shaping.settings,
            self.place,
            shard,
            query,
            merged_name,
        )

    def _selected(self, listings: Listings, *, views: bool = False) -> Iterator[TableName]:
        for origin in self.origins:
            listing = listings[origin.endpoint]
            yield from origin.tables_among(listing.views if views else listing.tables)

    def _missing_database(self, listings: Listings) -> SyncError | None:
        known: set[str] = set()
        for origin in self.origins:
            listing = listings[origin.endpoint]
            databases = listing.databases or {table.namespace for table in listing.tables | listing.views}
            if any(map(origin.selects, databases)):
                return None
            known |= databases - origin.system_databases
        pattern = self.origins[0].database
        kind = "schema" if isinstance(self.origins[0].endpoint, DatabaseEndpoint) else "database"
        return pattern.fault or self._not_found(kind, pattern.text, pattern.is_pattern, pattern.near(known))

    def _not_found(self, kind: str, name: str, is_pattern: bool, suggestion: str) -> SyncError:
        catalogs = " and ".join(f"`{origin.endpoint.catalog}`" for origin in self.origins)
        subject = f"The catalog {catalogs} has" if len(self.origins) == 1 else f"The catalogs {catalogs} have"
        cause = f"{subject} no {kind} {'that matches ' * is_pattern}`{name}`."
        remedy = f"{suggestion} {_CHECK_PATTERN if is_pattern else _CHECK_NAME}".lstrip()
        return SyncError(cause, remedy, self.source_place)


@dataclass(frozen=True, eq=False)
class TableRoute(BaseRoute):
    """`other_database` is where a two-part source name could also point. `dimensions` are labels."""

    name: NamePattern
    target_name: str
    other_database: str | None
    dimensions: tuple[tuple[str, str, str], ...] = ()
    ambiguities: tuple[Callable[[], SyncError | None], ...] = ()

    def mappings(self, source: SourceEndpoint, tables: Collection[TableName]) -> list[TableMapping]:
        mappings, target = [], TableName(self.namespace, self.target_name)
        for origin in (origin for origin in self.origins if origin.endpoint == source):
            named = TableName(origin.database.text, self.name.text)
            if named in tables and not (origin.by_pattern and self._has_pattern(origin)):
                mappings.append(self._mapping(origin, named, target, logical=origin.by_pattern))
            elif self._has_pattern(origin):
                shards = (table for table in origin.tables_among(tables) if self.name.matches(table.name))
                mappings += [self._mapping(origin, table, target, logical=True) for table in shards]
        return mappings

    def missing(self, listings: Listings) -> SyncError | None:
        first = self.origins[0]
        listing, table = listings[first.endpoint], TableName(first.database.text, self.name.text)
        if self.other_database and (other := TableName(self.other_database, table.name)) in listing.tables:
            return SyncError(
                f"This name could mean the table `{other}` or, in the default database, `{table}`.",
                "Write it in full, as catalog.database.table.",
                self.source_place,
            )
        for ambiguity in self.ambiguities:
            if error := ambiguity():
                return error
        if any(self.mappings(source, listings[source].tables) for source in self.sources):
            return None
        for view in self._selected(listings, views=True):
            if self.name.matches(view.name):
                return SyncError(f"`{view}` is a view, not a table.", _USE_TABLES, self.source_place)
        if error := self._missing_database(listings) or self.name.fault:
            return error
        suggestion = self.name.near(other.name for other in self._selected(listings))
        elsewhere = [str(other) for other in listing.tables if self.name.matches(other.name)]
        if elsewhere and not suggestion.startswith("Did"):
            suggestion = f"Did you mean `{min(elsewhere)}`?"
        return self._not_found("table", str(table), self._has_pattern(first), suggestion)

    def _name_pattern(self, mapping: TableMapping) -> str:
        return self.name.text

    def _has_pattern(self, origin: Origin) -> bool:
        return origin.database.is_pattern or self.name.is_pattern


@dataclass(frozen=True, eq=False)
class DatabaseRoute(BaseRoute):
    """`rivals` are other statements that write to the same schema."""

    including: TableFilter
    excluding: TableFilter
    naming: Naming
    rivals: list["TableRoute | DatabaseRoute"] = field(default_factory=list, repr=False)

    def selects(self, name: str) -> bool:
        included = not self.including.patterns or self.including.matches(name)
        return included and not self.excluding.matches(name)

    def mappings(self, source: SourceEndpoint, tables: Collection[TableName]) -> list[TableMapping]:
        mappings = []
        for origin in (origin for origin in self.origins if origin.endpoint == source):
            found = list(origin.tables_among(tables))
            named = [t for t in found if t.namespace == origin.database.text and not origin.by_pattern]
            merges = origin.by_pattern or not (named or self.naming.has_database)
            mappings += [
                self._mapping(origin, table, self._target_table(table), table.name, logical=merges)
                for table in named or found
                if self.selects(table.name)
            ]
        return mappings

    def missing(self, listings: Listings) -> SyncError | None:
        return (
            self._missing_database(listings) or self._nothing_included(listings) or self._collision(listings)
        )

    def _target_table(self, table: TableName) -> TableName:
        return TableName(self.namespace, self.naming.table(table.name, table.namespace))

    def _nothing_included(self, listings: Listings) -> SyncError | None:
        names = [table.name for table in self._selected(listings)]
        if not self.including.patterns or any(map(self.including.matches, names)):
            return None
        first = self.including.patterns[0]
        cause = f"INCLUDING TABLE matches no table of the database `{self.origins[0].database.text}`."
        for view in self._selected(listings, views=True):
            if self.including.matches(view.name):
                return SyncError(f"{cause} `{view.name}` is a view.", _USE_TABLES, first.place)
        return SyncError(cause, f"{did_you_mean(first.text, names)} {_CHECK_PATTERN}".lstrip(), first.place)

    def _collision(self, listings: Listings) -> SyncError | None:
        written = _target_tables(self, listings) if self.rivals else set()
        for rival in self.rivals:
            if both := written & _target_tables(rival, listings):
                return written_twice(f"the table `{min(both)}`", self.place, rival.place)
        if self.naming == Naming():
            return None
        mappings = (
            each for source in self.sources for each in self.mappings(source, listings[source].tables)
        )
        remedy = "Leave one out with EXCLUDING TABLE, and give it a name of its own with a CTAS."
        return name_collision(mappings, remedy, self.place)


def _target_tables(route: TableRoute | DatabaseRoute, listings: Listings) -> set[TableName]:
    listed = (source for source in route.sources if source in listings)
    return {
        mapping.target_table
        for source in listed
        for mapping in route.mappings(source, listings[source].tables)
    }


def written_twice(what: str, one: Place, other: Place) -> SyncError:
    first, second = sorted((one, other), key=lambda place: (place.line, place.column))
    return SyncError(
        f"This statement and the one at {first} both feed {what}.",
        "Give one of them another target or 'schemaname', or leave tables out with EXCLUDING TABLE.",
        second,
    )
