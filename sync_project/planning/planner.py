"""Turns the transfers of one script into a plan."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from sync_project.connectors.common.options import CatalogOptions
from sync_project.frontends.sql.statements import CreateDatabaseAs, CreateTableAs, Option
from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import Place, SyncError
from sync_project.model.settings import MappingSettings, Materialization
from sync_project.planning.configuration import Configuration, Configurer, check_table_options
from sync_project.planning.dimensions import DimensionTable, cache_of, catalog_hints
from sync_project.planning.endpoints import Endpoints, server_of
from sync_project.planning.name_pattern import NamePattern
from sync_project.planning.naming import check_table_hint, database_of, table_of, target_table
from sync_project.planning.option_keys import own_options, tuning_options
from sync_project.planning.overlaps import check_overlaps
from sync_project.planning.references import hints_of, name_of
from sync_project.planning.roles import Role
from sync_project.planning.routes import DatabaseRoute, Origin, TableRoute
from sync_project.planning.schedule_settings import schedules_of
from sync_project.planning.session import Insert, Location, Transfer
from sync_project.planning.set_statement import local_time_zone
from sync_project.planning.table_filter import TableFilter

if TYPE_CHECKING:
    from sync_project.interfaces.query import Query
    from sync_project.query import Dimension, TableReference


class Planner:
    """Plans one script."""

    def __init__(self, name: str, configurer: Configurer) -> None:
        self._name = name
        self._configurer = configurer
        self._endpoints = Endpoints(name)
        self._by_schema: dict[Hashable, list[TableRoute | DatabaseRoute]] = defaultdict(list)
        self._meanings: list[object] = []

    def plan(self, transfers: Sequence[Transfer], settings: Sequence[Option] = ()) -> SyncPlan:
        """`settings` are those in force at the script's end, which are the whole sync's."""
        routes = tuple(map(self._route, transfers))
        for neighbours in self._by_schema.values():
            check_overlaps(neighbours)
        schedules = schedules_of(settings)
        if schedules.materialize:  # a following run ends when the fingerprint changes
            self._meanings.append("scheduled")
        fingerprint = hashlib.sha256(json.dumps(self._meanings).encode()).hexdigest()
        return SyncPlan(self._name, routes, fingerprint, schedules)

    def _route(self, transfer: Transfer) -> TableRoute | DatabaseRoute:
        statement = transfer.statement
        _check_roles(transfer)
        writer = transfer.target.catalog.connector.target
        assert writer is not None
        target = self._configure_target(transfer)
        joined = statement.select.dimensions if isinstance(statement, Insert) else ()
        dimensions = [self._dimension(*each) for each in zip(joined, transfer.dimensions, strict=True)]
        origins, names = zip(
            *(self._origin(transfer, each, target, dimensions) for each in transfer.sources), strict=True
        )
        database = database_of(transfer.target, target, statement.options)
        namespace, target_name = target_table(statement, target, writer, database)
        endpoint = self._endpoints.target(target, writer, database)
        common = (origins, endpoint, namespace, statement.place, statement.source.place)
        route: TableRoute | DatabaseRoute
        if isinstance(statement, CreateDatabaseAs):
            route = DatabaseRoute(*common, TableFilter(statement.including), TableFilter(statement.excluding))
            selection: list[object] = [
                sorted(p.text for p in ps) for ps in (statement.including, statement.excluding)
            ]
        else:
            route = TableRoute(
                *common,
                names[0],
                target_name,
                transfer.sources[0].other_database,
                tuple(each.label for each in dimensions),
                tuple(
                    partial(
                        _ambiguity, self._configurer.configure(each.rival[0], []), each.rival[1], each.place
                    )
                    for each in transfer.locations
                    if each.rival
                ),
            )
            selection = [names[0].text, target_name]
        self._by_schema[server_of(target), database, namespace].append(route)
        self._meanings.append([_meaning(target), database, namespace, selection])
        return route

    def _origin(
        self, transfer: Transfer, location: Location, target: Configuration, dimensions: "Sequence[Dimension]"
    ) -> tuple[Origin, NamePattern]:
        """With the name of its table, for the statements that have one."""
        statement, reader = transfer.statement, location.catalog.connector.source
        assert reader is not None
        reading, writing = location.catalog.connector.options, transfer.target.catalog.connector.options
        layers = [
            *tuning_options((*transfer.settings, *_unknown_to(writing, statement.options)), reading),
            *own_options(statement.hints, reading, writing),
        ]
        source = self._configurer.configure(location.catalog, layers)
        database = database_of(location, source, statement.hints)
        place, whole = statement.source.place, isinstance(statement, CreateDatabaseAs)
        if whole and database.lower() in reader.system_databases:
            raise SyncError(
                f"`{database}` is a system database, which is never synced as a whole or by pattern.",
                "Name one of your own databases, or a single table with CREATE TABLE ... AS TABLE.",
                place,
            )
        table = table_of(statement.source, source, database, statement.hints)
        check_table_hint(statement.hints, None if whole else table.name)
        settings = target.options.apply_as_target(source.options.apply_as_source(_stated_settings(transfer)))
        if settings.shares_table and settings.soft_delete:
            raise SyncError(
                "The option 'sink.soft-delete' does not apply to INSERT INTO, which adds no column to its table.",
                "Set it to 'false' in a hint after the target, or use CREATE TABLE ... AS TABLE.",
                target.written["sink.soft-delete"].place,
            )
        query = self._query(transfer, dimensions, local_time_zone(transfer.settings) or settings.time_zone)
        self._meanings.append(
            [
                _meaning(source),
                location.by_pattern,
                database,
                table.namespace,
                repr(settings),
                query and query.fingerprint,
            ]
        )
        namespace, name = (
            NamePattern(part, place, literal=not reader.mirrors) for part in (table.namespace, table.name)
        )
        endpoint = self._endpoints.source(source, reader, database)
        return Origin(
            endpoint, namespace, settings, reader.system_databases, location.by_pattern, query
        ), name

    def _query(self, transfer: Transfer, dimensions: "Sequence[Dimension]", time_zone: str) -> "Query | None":
        statement = transfer.statement
        if isinstance(statement, Insert):
            return statement.select.query(dimensions, time_zone)
        if isinstance(statement, CreateDatabaseAs) or not statement.computed:
            return None

        from sync_project.query import Computed, computed_columns

        columns = [
            Computed(each.name, each.expression, each.expression_place, each.comment, each.first, each.after)
            for each in statement.computed
        ]
        return computed_columns(columns, time_zone)

    def _dimension(self, reference: "TableReference", location: Location) -> "Dimension":
        hints, name = hints_of(reference), name_of(reference)
        own = catalog_hints(hints, location.catalog.connector.options)
        side = self._configurer.configure(location.catalog, own)
        database = database_of(location, side, own)
        table = table_of(name, side, database, own)
        check_table_hint(own, table.name)
        self._meanings.append([_meaning(side), database, str(table), cache_of(hints)])
        return DimensionTable(side, database, table, name.place).joined(hints)

    def _configure_target(self, transfer: Transfer) -> Configuration:
        statement, target = transfer.statement, transfer.target.catalog
        reading, writing = transfer.sources[0].catalog.connector.options, target.connector.options
        own = own_options(statement.options, writing, reading)
        for hint in statement.hints if isinstance(statement, Insert) else ():
            if hint.key in ("mutatetype", "ignoredelete"):
                cause = f"The option '{hint.key}' is about writing, and this hint follows the source."
                raise SyncError(cause, "Put it in a hint after the target's name.", hint.place)
        # What the source's hint says is the source's, unless it can only be about a target.
        hints = [
            hint
            for hint in statement.hints
            if not isinstance(statement, Insert)
            or hint.key.startswith("sink.")
            or not reading.knows(hint.key)
        ]
        layers = [*tuning_options(transfer.settings, writing), *own, *tuning_options(hints, writing)]
        configuration = self._configurer.configure(target, layers)
        if not isinstance(statement, Insert):
            check_table_options(configuration.options, own)
        return configuration


def _ambiguity(current: Configuration, qualifier: str, place: Place) -> SyncError | None:
    """Only its server can tell whether the catalog in use has a database with another catalog's name."""
    catalog = current.catalog
    try:
        with closing(catalog.connector.browse(catalog.name, current.options, current.secrets)) as browser:
            if qualifier not in browser.databases():
                return None
    except SyncError as error:
        return error
    cause = f"`{qualifier}` could be the catalog of that name or a database of `{catalog.name}`."
    return SyncError(cause, "Write the name in full, as catalog.database.table.", place)


def _unknown_to(model: type[CatalogOptions], options: Iterable[Option]) -> list[Option]:
    return [option for option in options if not model.knows(option.key)]


def _check_roles(transfer: Transfer) -> None:
    statement, target = transfer.statement, transfer.target
    inserts = isinstance(statement, Insert)
    (Role.RESULT if inserts else Role.MIRROR).require(target.catalog, target.place)
    for source in transfer.sources:
        (Role.SOURCE if inserts else Role.ORIGINAL).require(source.catalog, source.place)
    for dimension in transfer.dimensions:
        Role.DIMENSION.require(dimension.catalog, dimension.place)
    if isinstance(statement, CreateTableAs) and statement.key:
        if not Role.RESULT.suits(target.catalog.connector):
            raise SyncError(
                f"A table of the {target.catalog.type} catalog `{target.catalog.name}` keeps its source's key.",
                "Remove the PRIMARY KEY clause.",
                statement.key.place,
            )
        if len(set(statement.key.names)) < len(statement.key.names):
            raise SyncError("This key names a column twice.", "Name each column once.", statement.key.place)


def _stated_settings(transfer: Transfer) -> MappingSettings:
    statement = transfer.statement
    if isinstance(statement, Insert):
        return MappingSettings(materialization=Materialization.INSERT, insert_columns=statement.columns)
    if isinstance(statement, CreateDatabaseAs):
        return MappingSettings(creates_database=True)
    return MappingSettings(
        comment=statement.comment,
        partitioned_by=statement.partitioned_by.names if statement.partitioned_by else (),
        key=statement.key.names if statement.key else (),
    )


def _meaning(side: Configuration) -> list[object]:
    keys = sorted(side.options.connection_keys())
    return [side.catalog.name.lower(), side.catalog.type, {key: side.public_value(key) for key in keys}]
