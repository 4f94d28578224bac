"""Which feeds a plan has, given what its sources hold and what its targets remember."""

import hashlib
import json
from collections.abc import Mapping

from sync_project.model.errors import SyncError
from sync_project.model.plan import Feed, Listing, Route, SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.model.schema import TableName
from sync_project.model.state import INSERTED_BY

_KIN_DIGITS = 16


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def unit_id(feed: Feed) -> str:
    """No script or host name is part of it: either can change without a new copy."""
    source, target = feed.table, feed.target_table
    if not feed.settings.inserts or feed.query is None:
        return _digest(source.namespace, source.name, target.namespace, target.name, feed.shard)
    # Tables of one name on several servers may all be inserted into one table.
    catalog, database, name = feed.source_label
    tables = _digest(catalog.lower(), database, name, target.namespace, target.name, feed.shard)
    return tables[:_KIN_DIGITS] + _digest(feed.query.fingerprint, feed.settings.insert_columns)[:8]


def are_kin(first: str, second: str) -> bool:
    """Whether two INSERT units have the same tables, and differ in their queries."""
    return first != second and tables_of(first) == tables_of(second)


def tables_of(unit: str) -> str:
    """The part of an INSERT unit's id that stands for its source and target tables."""
    return unit[:_KIN_DIGITS]


def query_of(unit: str) -> str:
    """The part of an INSERT unit's id that stands for its query, whatever table that reads."""
    return unit[_KIN_DIGITS:]


def are_shards_of_one_statement(first: Feed, second: Feed) -> bool:
    return bool(first.shard) and first.place == second.place


def home(feed: Feed, unit: str) -> TableName:
    """The name that a unit's state and lease go by. INSERTs share their table, so each has its own."""
    table = feed.target_table
    return TableName(table.namespace, f"{table.name}{INSERTED_BY}{unit}") if feed.settings.inserts else table


def lease_id(plan: SyncPlan) -> str:
    return _digest(plan.name, plan.fingerprint)


def lease_order(plan: SyncPlan) -> list[TargetEndpoint]:
    """All take leases in this order, so none holds one that the holder of the first needs.

    The first target has the requests.
    """
    return sorted(plan.targets, key=lambda endpoint: endpoint.key)


def route_feeds(
    route: Route, source: SourceEndpoint, listing: Listing, known: Mapping[str, TableName]
) -> dict[str, Feed]:
    """By unit. A table that is gone from the source still counts if it has been synced."""
    feeds = {unit_id(feed): feed for feed in route.feeds(source, listing.tables.union(known.values()))}
    return {id: feed for id, feed in feeds.items() if id in known or feed.table in listing.tables}


def missing_source(
    route: Route, listings: Mapping[SourceEndpoint, Listing], known: Mapping[str, TableName]
) -> SyncError | None:
    """A statement that has synced something is no mistake, even if its source has since been dropped."""
    if not all(source in listings for source in route.sources):
        return None
    error = route.missing(listings)
    if error and any(id in known for s in route.sources for id in route_feeds(route, s, listings[s], known)):
        return None
    return error


def target_feeds(
    plan: SyncPlan,
    target: TargetEndpoint,
    listings: Mapping[SourceEndpoint, Listing],
    known: Mapping[str, TableName],
) -> dict[str, Feed]:
    """By unit, in the order of their names. Those of a source with no listing are left out."""
    feeds: dict[str, Feed] = {}
    for route in (route for route in plan.routes if route.target == target):
        for source in filter(listings.__contains__, route.sources):
            feeds = route_feeds(route, source, listings[source], known) | feeds
    return dict(sorted(feeds.items(), key=lambda item: (item[1].label, item[1].partition)))


def missing_sources(
    plan: SyncPlan,
    target: TargetEndpoint,
    listings: Mapping[SourceEndpoint, Listing],
    known: Mapping[str, TableName],
) -> list[SyncError]:
    errors = (missing_source(route, listings, known) for route in plan.routes if route.target == target)
    return list(filter(None, errors))


def missing_database(endpoint: TargetEndpoint, plan: SyncPlan) -> SyncError | None:
    """For a target database that is not there."""
    if any(route.settings.creates_database for route in plan.routes if route.target == endpoint):
        return None
    return SyncError(
        f"Catalog {endpoint.catalog} has no database {endpoint.database}.",
        "Check the name, or create it: only CREATE DATABASE ... AS DATABASE makes one.",
    )
