"""Finds the INSERT units that an edit of the script has replaced.

A statement that was only removed, or moved to another script, keeps its results.
"""

from collections import defaultdict
from collections.abc import Collection

from sync_project.engine.ledger import Ledger
from sync_project.engine.roster import query_of, tables_of, unit_id
from sync_project.model.errors import Place
from sync_project.model.plan import Feed, SyncPlan
from sync_project.model.schema import TableName
from sync_project.model.state import UnitState, written_table


def replaced_units(plan: SyncPlan, ledger: Ledger, feeds: Collection[Feed]) -> dict[Place, list[UnitState]]:
    """By the statement that replaces them. `feeds` are all those of some INSERTs, for one source."""
    if not feeds:
        return {}
    target, homes = next(iter(feeds)).target, ledger.target.state.homes()
    statements: dict[Place, list[Feed]] = defaultdict(list)
    for feed in feeds:
        statements[feed.place].append(feed)
    ids = {unit_id(feed) for feed in feeds} | ledger.planned.keys()
    tables = {feed.target_table for feed in feeds}
    stored = ledger.target.state.load(
        {home for id, home in homes.items() if id not in ids and home != written_table(home) in tables}
    )
    ours = [
        state
        for state in stored.units.values()
        if plan.name == (state.sync or ((table := stored.tables.get(state.target_table)) and table.sync))
    ]
    sources: set[TableName] = {state.table for state in ours}
    routes = [route for route in plan.routes if route.target == target]
    named = {unit_id(f) for route in routes for s in route.sources for f in route.feeds(s, sources)}
    unnamed, still_read = [state for state in ours if state.id not in named], set(map(tables_of, named))
    found = {}
    for place, own in statements.items():
        own_ids = set(map(unit_id, own))
        own_tables = set(map(tables_of, own_ids))
        earlier = (own_ids & homes.keys()) | {s.id for s in unnamed if tables_of(s.id) in own_tables}
        queries = set(map(query_of, earlier)) if own[0].shard else set()
        found[place] = [
            state
            for state in unnamed
            if written_table(state.target_table) == own[0].target_table
            and tables_of(state.id) not in still_read
            # The statement is new, or its pattern no longer matches this shard.
            and (not earlier or state.replaced or (state.shard and query_of(state.id) in queries))
        ]
    return found
