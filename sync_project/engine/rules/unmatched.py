"""Finds the patterns that match no column. A mistyped one would let through what it was to keep out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches

from sync_project.engine.state.store import StateStore
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.ids import route_mappings
from sync_project.engine.tasks.stages import named_tasks
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.column_rules import ColumnAction, ColumnPattern
from sync_project.model.errors import SyncError, TableError
from sync_project.model.schema import Listing

_MOST_COMPARED = 20_000


def has_patterns(plan: SyncPlan) -> bool:
    return any(route.settings.column_rules.patterns for route in plan.routes)


def stored_tasks(plan: SyncPlan, endpoint: TargetEndpoint, sink: Sink) -> list[TaskState]:
    store = StateStore(sink)
    tasks = store.load(set(store.homes().values())).tasks
    return [tasks[id] for id in named_tasks(plan, endpoint, tasks.values()) if id in tasks]


def new_patterns(plan: SyncPlan, stored: Mapping[str, TaskState]) -> set[ColumnPattern]:
    """Those that no run has started with. A column may lose its name later, and that is no mistake."""
    known = {
        text for task in stored.values() if task.source_schema for text in task.source_schema.view.patterns
    }
    return {
        pattern
        for route in plan.routes
        for pattern in route.settings.column_rules.patterns
        if str(pattern) not in known and pattern.action is not ColumnAction.INCLUDE
    }


def unmatched_patterns(
    plan: SyncPlan,
    sources: Mapping[SourceEndpoint, Source],
    listings: Mapping[SourceEndpoint, Listing],
    stored: Mapping[str, TaskState],
) -> Iterator[SyncError]:
    """Columns that only the target still has count too."""
    unmatched, known = new_patterns(plan, stored), {id: task.table for id, task in stored.items()}
    tried: dict[ColumnPattern, list[str]] = defaultdict(list)
    first: dict[ColumnPattern, TableMapping] = {}
    for route in plan.routes:
        for endpoint in (each for each in route.sources if each in sources):
            for id, mapping in route_mappings(route, endpoint, listings[endpoint], known).items():
                patterns = unmatched.intersection(mapping.settings.column_rules.patterns)
                names = _column_names(sources[endpoint], mapping, stored.get(id)) if patterns else []
                for pattern in patterns:
                    first.setdefault(pattern, mapping)
                    tried[pattern] += [pattern.subject(mapping.table, name) for name in names]
                    if any(pattern.matches(mapping.table, name) for name in names):
                        unmatched.discard(pattern)
    for pattern in (pattern for pattern in first if pattern in unmatched):
        yield SyncError(
            f"The pattern {pattern} matches no column.",
            _remedy(pattern, tried[pattern]),
            first[pattern].place,
        )


def _column_names(source: Source, mapping: TableMapping, state: TaskState | None) -> list[str]:
    names = [*state.published.names, *(c.name for c in state.kept)] if state and state.published else []
    with suppress(TableError):  # its snapshot will report that
        schema = source.describe(mapping.table)
        names += schema.table.names if schema else ()
    return names


def _remedy(pattern: ColumnPattern, names: list[str]) -> str:
    plain = pattern.text.replace(".*", "").replace("\\", "").lower()[:256]
    spellings = {name.lower(): name for name in names[:_MOST_COMPARED]}
    near = " or ".join(f"`{spellings[name]}`" for name in get_close_matches(plain, spellings, cutoff=0.5))
    form = f"A pattern must match the whole of {'database.' * pattern.qualified}table.column, as the source names them."
    return f"Did you mean {near}? {form}" if near else form
