"""Keeps a sync from replacing what another sync took from a table of the same name on another server."""

from collections.abc import Mapping
from functools import cache

from sync_project.engine.state.task_state import StoredState
from sync_project.interfaces.plan import SourceEndpoint, TableMapping
from sync_project.interfaces.source import Source
from sync_project.model.errors import HistoryLostError, TableError


def is_another_server(source: Source, position: str) -> bool:
    """A promoted replica that continues the log counts as the same server."""
    try:
        source.locate(source.load_position(position))
    except HistoryLostError as error:
        return not error.same_server
    except (LookupError, TypeError, ValueError):  # the position is that of another kind of source
        return True
    return False


def refused_takeovers(
    sync: str,
    mappings: Mapping[str, TableMapping],
    stored: StoredState,
    sources: Mapping[SourceEndpoint, Source],
) -> dict[str, TableError]:
    """By task, the mappings that would replace what another sync took from a namesake on another server.

    A task's id names neither script nor server. A change of one is a rename or a failover, and one of both is not.
    """
    elsewhere = cache(lambda endpoint, position: is_another_server(sources[endpoint], position))
    errors = {}
    for id, mapping in mappings.items():
        state = stored.tasks.get(id)
        if state is None or mapping.settings.replace_existing_rows or mapping.source not in sources:
            continue
        table = stored.tables.get(state.target_table)
        owner = state.sync or (table and table.sync) or (state.snapshot and state.snapshot.sync) or sync
        position = stored.position(state) or state.lifecycle.left_at
        if (
            owner != sync
            and (state.published or state.snapshot)
            and position
            and elsewhere(mapping.source, position)
        ):
            errors[id] = occupied(mapping, f"that sync {owner} took from {state.table} on another server")
            if mapping.settings.shares_table:
                errors[id].remedy = "Give the two source catalogs different names."
    return errors


def occupied(mapping: TableMapping, whose: str) -> TableError:
    return TableError(
        f"{mapping.target_table} has rows {whose}.",
        "Choose another target, empty it, or add 'sink.existing-rows'='replace' to have them replaced.",
        mapping.place,
    )
