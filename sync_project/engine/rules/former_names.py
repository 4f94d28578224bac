"""Keeps a rule on a column when the column or its table gets another name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sync_project.engine.rules.view import action_for
from sync_project.engine.state.task_state import TaskState
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.source import Source
from sync_project.model.changes import Position
from sync_project.model.column_rules import ColumnAction
from sync_project.model.errors import TableError
from sync_project.model.schema import ColumnView, FormerName, SourceSchema, TableName


@dataclass(frozen=True)
class KnownTable:
    """A source table as a task last knew it, at `position`."""

    name: TableName
    schema: SourceSchema
    position: Position | None


def known_table(source: Source, state: TaskState, checkpoint: str) -> KnownTable | None:
    """None unless it has columns that are concealed."""
    schema = state.source_schema
    if schema is None or not schema.view.concealed:
        return None
    latest = None
    for text in filter(None, [checkpoint] if checkpoint else [schema.view.since, state.lifecycle.left_at]):
        position = source.load_position(text)
        latest = position if latest is None or position.covers(latest) else latest
    return KnownTable(state.table, schema, latest)


def after_renames(
    names: Iterable[FormerName], table: TableName, renames: Mapping[str, str]
) -> tuple[FormerName, ...]:
    moved = (FormerName(renames.get(each.column, each.column), each.table, each.name) for each in names)
    return tuple(dict.fromkeys([*moved, *(FormerName(new, table, old) for old, new in renames.items())]))


def trace_names(
    mapping: TableMapping, source: Source, now: SourceSchema, earlier: Sequence[KnownTable], *, accept: bool
) -> tuple[FormerName, ...]:
    """Reads in the log what became of the columns of `earlier` tables, any of which this table may be.

    Unless it is to `accept` that, it raises TableError if a new column may be a concealed one under a new name.
    """
    for known in earlier:
        view, is_same_table = known.schema.view, known.name == mapping.table
        names = source.concealing(known.schema, (), ()).table.names
        if is_same_table and names == now.table.names:
            return view.former_names
        if not (is_same_table or names == now.table.names or source.describe(known.name) is None):
            continue
        since, until = known.position, source.end_position()
        fates = source.renames(known.name, names, since, until, mapping.table) if since else {}
        if fates or is_same_table:
            if not accept:
                _check_no_rename(
                    mapping, view, {name: fates.get(name, name) for name in names}, now.table.names
                )
            moves = {old: new for old, new in fates.items() if new != old or not is_same_table}
            return after_renames(view.former_names, known.name, moves)
    return ()


def _check_no_rename(
    mapping: TableMapping, view: ColumnView, fates: Mapping[str, str], names: Sequence[str]
) -> None:
    """`fates` has what the old columns are called as far as the log tells, and `names` are the present ones."""
    expected, present = set(map(str.lower, fates.values())), {"", *map(str.lower, names)}
    gone = [fates[name] for name in view.concealed if fates[name].lower() not in present]
    open_columns = [
        name
        for name in names
        if name.lower() not in expected and action_for(mapping, name, ()) is ColumnAction.INCLUDE
    ]
    if gone and open_columns:
        raise TableError(
            f"{mapping.table} has lost {', '.join(gone)}, which a column rule covered, and has gained "
            f"{', '.join(open_columns)}. The log does not tell whether that was a rename.",
            "If it was, give the new name the rule. Then run `sync-project resync` "
            "(in Dagster's launchpad, `full_refresh`) on the table.",
        )
