"""Works out what foreign key actions do to child rows, given the parent's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.changes import ChangeEvent, Commit, SnapshotNeeded, UpdateWhere
from sync_project.model.foreign_keys import Action, Cascade, ForeignKeyGraph, Reference, ReferringColumn
from sync_project.model.rows import Rows, as_type
from sync_project.model.zero_dates import as_python, zero_dates_in

_REMEDY = "Sync every table of that chain of foreign keys in this script, with binlog_row_image=FULL."
_MOST_TEXTS = 5000  # in one update, since only so many spellings can be looked up
NUL_STAND_IN = "\ufffd"  # what a sink that cannot hold NUL has in its place


def unknown_effects(cascade: Cascade | None) -> list[SnapshotNeeded]:
    """For when the parent's rows cannot be found out."""
    if cascade is None:
        return []
    reason = f"a change to {cascade.table} cascaded through foreign keys in a way that cannot be replayed"
    return [SnapshotNeeded(task, reason, _REMEDY) for task in cascade.tasks]


def effects(
    cascade: Cascade, old: pa.Table, new: pa.Table | None, time: int, commit: Commit
) -> list[ChangeEvent]:
    """`new` is None for a delete. Columns that `old` lacks are unknown, and those that `new` lacks are unchanged."""
    graph, changed = cascade.graph, None if new is None else tuple(new.column_names)
    events: list[ChangeEvent] = []
    for reference in graph.acting(cascade.table, changed) if old.num_rows else ():
        if not all(_is_known(column, old, new) for column in reference.columns):
            return [*unknown_effects(replace(cascade, changed=changed))]
        events += _child_events(graph, reference, old, new, time, commit)
    return events


def independent_runs(match: pa.Table, assign: pa.Table) -> Iterator[pa.Array]:
    """Row numbers, cut so that no run touches a row twice, or takes a key that the same run gives up."""
    after = [assign if name in assign.column_names else match for name in match.column_names]
    old = zip(*map(as_python, match.columns), strict=True)
    new = zip(*(as_python(t.column(n)) for t, n in zip(after, match.column_names, strict=True)), strict=True)
    start = 0
    touched: set[Sequence[object]] = set()
    for index, keys in enumerate(zip(old, new, strict=True)):
        if not touched.isdisjoint(keys):
            yield pa.array(range(start, index))
            start, touched = index, set()
        touched.update(key for key in keys if None not in key)
    yield pa.array(range(start, match.num_rows))


def _is_known(column: ReferringColumn, old: pa.Table, new: pa.Table | None) -> bool:
    images = [rows for rows in (old, new) if rows is not None and column.parent in rows.column_names]
    hidden = column.hides_values and any(
        values.null_count or (not column.in_key and zero_dates_in(values) is not None)
        for values in (rows.column(column.parent) for rows in images)
    )
    return column.parent in old.column_names and not hidden


def _child_events(
    graph: ForeignKeyGraph,
    reference: Reference,
    old: pa.Table,
    new: pa.Table | None,
    time: int,
    commit: Commit,
) -> list[ChangeEvent]:
    columns = reference.columns
    olds = [old.column(column.parent) for column in columns]
    news = [
        (old if new is None or c.parent not in new.column_names else new).column(c.parent) for c in columns
    ]
    affected = reduce(pc.and_, map(pc.is_valid, olds))
    if new is not None:
        affected = pc.and_(affected, reduce(pc.or_, map(_differ, olds, news)))
    if not pc.any(affected).as_py():
        return []
    olds, news = ([values.filter(affected) for values in side] for side in (olds, news))

    effect, tasks = reference.effect(deleted=new is None), graph.tasks.get(reference.child, ())
    further = Cascade(graph, reference.child, effect) if graph.reached(reference.child, effect) else None
    copies = new is not None and reference.on_update is Action.CASCADE
    match = _in_child(columns, olds, assigned=False)
    assign = _assignment(columns, olds, news) if copies else None
    replayable = tasks and reference.certain and not (effect and reference.computed)
    if not replayable or match is None or (copies and assign is None):
        reason = f"a foreign key action of {reference.child} cannot be replayed"
        return [*(SnapshotNeeded(task, reason) for task in tasks), *unknown_effects(further)]

    if not copies and len(match) > 1:  # A parent may have been deleted, made anew and deleted again.
        match = match.group_by(match.column_names, use_threads=False).aggregate([])
    if effect and assign is None:
        assign = pa.table({field.name: pa.nulls(len(match), field.type) for field in match.schema})
    collations = {column.child.name: column.collation for column in columns if column.collation}
    runs = [pa.arange(0, len(match))] if assign is None or not copies else independent_runs(match, assign)
    if collations:
        runs = [run[start : start + _MOST_TEXTS] for run in runs for start in range(0, len(run), _MOST_TEXTS)]
    return [
        UpdateWhere(
            task,
            match.take(run),
            None if assign is None else Rows(assign.take(run)),
            repeatable=not copies,
            cascade=further if task == tasks[0] else None,
            collations=collations,
            time=time,
            commit=commit,
        )
        for run in runs
        for task in tasks
    ]


def _differ(old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(old, new).fill_null(True)


def _assignment(
    columns: Sequence[ReferringColumn], olds: list[pa.ChunkedArray], news: list[pa.ChunkedArray]
) -> pa.Table | None:
    """Only the columns that changed are copied, so in the others the child's text keeps its own spelling."""
    copied = []
    for index, changed in enumerate(map(_differ, olds, news)):
        if not columns[index].collation or pc.all(changed).as_py():
            copied.append(index)
        elif pc.any(changed).as_py():
            return None
    return _in_child([columns[n] for n in copied], [news[n] for n in copied], assigned=True)


def _in_child(
    columns: Sequence[ReferringColumn], values: list[pa.ChunkedArray], *, assigned: bool
) -> pa.Table | None:
    """The parent's values as the child's columns hold them, or None if that is not known."""
    converted = {}
    for column, own in zip(columns, values, strict=True):
        lengths = column.assign_lengths if assigned else column.match_lengths
        if lengths is None or any(
            len(value) != length or value[-1:] == " "
            for length in lengths
            for value in own.drop_null().to_pylist()
        ):
            return None
        if column.collation and pc.any(pc.match_substring_regex(own, f"[\\x00{NUL_STAND_IN}]")).as_py():
            return None
        try:
            converted[column.child.name] = as_type(own, column.child.type)
        except pa.ArrowException:
            return None
    return pa.table(converted)
