"""Turns a pipeline's rules and its source's tables into table mappings."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from sync_project.interfaces.plan import SourceEndpoint, TableMapping
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project.planning.routes import BaseRoute, Listings, Origin
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.table_ids import Router, Selection
from sync_project.planning.table_rules import Naming, Shaping, name_collision


@dataclass(frozen=True)
class Destination:
    """`merged_by` is the route rule, if it makes the table a shard of `table`."""

    table: TableName
    as_routed: TableName
    merged_by: Router | None


@dataclass(frozen=True)
class PipelineRules:
    """`routers` says of each route rule whether it merges.

    `home` is the namespace of tables that no rule routes. If it is empty they keep their database's name, as
    `spellings` has it. `default_namespace` is for a rule that gives none.
    """

    including: Selection
    excluding: Selection | None
    shapings: tuple[tuple[Selection, Shaping], ...]
    routers: Mapping[Router, bool]
    first_route_only: bool
    naming: Naming
    home: str
    default_namespace: str
    spellings: Mapping[str, str]

    def selects(self, table: TableName) -> bool:
        return self.including.matches(table) and not (self.excluding and self.excluding.matches(table))

    def destinations(self, table: TableName) -> list[Destination]:
        routed: dict[TableName, Router | None] = {}
        for router, merges in self.routers.items():
            if target := router.target_of(table):
                target = TableName(target.namespace or self.default_namespace, target.name)
                routed[target] = routed.get(target) or (router if merges else None)
                if self.first_route_only:
                    break
        home = self.home or self.spellings.get(table.namespace.lower(), table.namespace)
        cased, named = self.naming.cased, self.naming.table
        return [
            Destination(TableName(cased(each.namespace), named(each.name, table.namespace)), each, router)
            for each, router in (routed or {TableName(home, table.name): None}).items()
        ]


@dataclass(frozen=True, eq=False)
class PipelineRoute(BaseRoute):
    """What a pipeline writes to one database. On a server without schemas, `namespace` is that database."""

    rules: PipelineRules
    reserved_namespaces: re.Pattern[str]

    def mappings(self, source: SourceEndpoint, tables: Collection[TableName]) -> list[TableMapping]:
        return [
            mapping
            for mapping in self._all_mappings(tables)
            if mapping.source == source and self.namespace in ("", mapping.target_table.namespace)
        ]

    def missing(self, listings: Listings) -> SyncError | None:
        mappings = list(self._all_mappings(listings[self.sources[0]].tables))
        for mapping in mappings:
            target = mapping.target_table
            if not target.name or self.reserved_namespaces.fullmatch(target.namespace):
                cause = f"`{mapping.table}` would be named `{target}`, which the target does not allow."
                return SyncError(cause, "Route it elsewhere, or put it in 'tables.exclude'.", self.place)
        remedy = "Route one of them elsewhere or, to merge them, route both to one 'sink-table'."
        return name_collision(mappings, remedy, self.place) if mappings else self._nothing_selected(listings)

    def warnings(self, listings: Listings) -> list[str]:
        rules = self.rules
        tables = list(filter(rules.selects, self._selected(listings)))
        idle = [own.place for own, _ in rules.shapings if not any(map(own.matches, tables))]
        idle += [each.rule.tables.place for each in rules.routers if not any(map(each.target_of, tables))]
        return [
            f"{place}: This 'source-table' matches none of the pipeline's tables so far." for place in idle
        ]

    def shard_pattern(self, mapping: TableMapping) -> str:
        own = (each for each in self.rules.destinations(mapping.table) if each.table == mapping.target_table)
        return next(each.merged_by.rule.tables.text for each in own if each.merged_by)

    def _all_mappings(self, tables: Collection[TableName]) -> Iterator[TableMapping]:
        (origin,) = self.origins
        for table in filter(self.rules.selects, origin.tables_among(tables)):
            for each in self.rules.destinations(table):
                yield self._mapping(
                    origin, table, each.table, str(each.as_routed), logical=bool(each.merged_by)
                )

    def _shaping(self, origin: Origin, table: TableName) -> Shaping:
        return next((own for tables, own in self.rules.shapings if tables.matches(table)), origin.shaping)

    def _nothing_selected(self, listings: Listings) -> SyncError | None:
        """A database with no tables yet is fine."""
        including, listing = self.rules.including, listings[self.sources[0]]
        databases = listing.databases or {table.namespace for table in listing.tables}
        if any(
            s.takes_all and any(map(s.database_pattern.fullmatch, databases)) for s in including.selectors
        ):
            return None
        near = did_you_mean(str(including.selectors[0]), map(str, self._selected(listings)))
        remedy = "A pattern must match the whole name, a view is no table, and the user needs SELECT on it."
        return SyncError(
            "'tables' selects no table of the source.", f"{near} {remedy}".lstrip(), including.place
        )
