"""Finds where tasks stand on the server that a source leads to now."""

from collections import defaultdict
from collections.abc import Collection

from sync_project.engine.state.lifecycle import Invalidated, Restarted
from sync_project.engine.tasks.task import TableTask, by_cache
from sync_project.interfaces.source import Source
from sync_project.model.changes import Position
from sync_project.model.errors import HistoryLostError, SyncError, TableError
from sync_project.model.schema import Listing


def relocate(source: Source, tasks: Collection[TableTask], listing: Listing | None) -> None:
    """Positions carry over to a promoted replica where they can. The other tasks need new snapshots.

    Given a `listing`, an unknown server with nothing in it is refused.
    """
    by_position: dict[Position, list[TableTask]] = defaultdict(list)
    for task in tasks:
        if position := task.position:
            by_position[position].append(task)
    for position, group in by_position.items():
        try:
            found = source.locate(position)
        except HistoryLostError as error:
            if listing and not error.same_server:
                _refuse_empty_server(source, group, listing)
            for task in group:
                task.apply(Invalidated(error.cause, "Keep the binlog longer."))
            continue
        if found == position:
            continue
        for cache, own in by_cache(group).items():
            with cache.transaction():
                cache.share([task.id for task in own], cache.new_checkpoint(found.dump()))
        for task in group:
            if task.state.snapshot:  # its chunks may hold changes that this server never got
                task.apply(Restarted())


def _refuse_empty_server(source: Source, tasks: Collection[TableTask], listing: Listing) -> None:
    """Nothing is recorded, so that the sync goes on where it was once the right server is back."""
    filled = [task for task in tasks if task.state.counters.rows]
    try:
        if not filled or any(
            u.mapping.table in listing.tables and source.has_rows(u.mapping.table) for u in tasks
        ):
            return
    except TableError:
        return
    mapping = filled[0].mapping
    raise SyncError(
        f"Catalog {mapping.source.catalog} leads to a different server, where {mapping.table} and every other "
        "synced table is empty or missing. The target is left as it is.",
        "Point the catalog at the right server, or run `sync-project resync` "
        "(in Dagster's launchpad, `full_refresh`) on a table to accept this one.",
    )
