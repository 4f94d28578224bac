"""Applies the log's changes to a history."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from sync_project.engine.materialize.history import versions
from sync_project.engine.materialize.materializer import BatchContext
from sync_project.engine.materialize.mirror.columns import HISTORY_COLUMNS, MirrorColumns
from sync_project.engine.materialize.mirror.writer import MirrorWriter
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.task import TableTask
from sync_project.model.changes import (
    COMMIT_NUMBER,
    COMMIT_TIME,
    ChangeEvent,
    Commit,
    RowChanges,
    Truncate,
    UpdateWhere,
)
from sync_project.model.destination import Deletes, Destination, NetChanges, Written
from sync_project.model.rows import Rows, padded, positions_in
from sync_project.model.status import Version, VersionClock


def staged_version(state: TaskState) -> Version:
    """What the rows of a snapshot are in its stage."""
    assert state.snapshot is not None
    last, began_at = (
        state.counters.clock.last,
        0 if state.lifecycle.from_log else int(state.snapshot.began_at),
    )
    return Version(last.number + 1, max(last.time, began_at))


def write_versions(task: TableTask, into: Destination, changes: versions.VersionChanges) -> Written:
    # A new version has no originals yet, and those of an old one stay.
    rows, removed = replace(into, deletes=Deletes.REMOVE), Written()
    if changes.withdrawn.num_rows:
        removed = task.sink.write(rows, NetChanges.of(padded(changes.withdrawn, into.layout), gone=True))
    task.sink.end_versions(replace(into, has_altered_values=False), changes.ended, changes.ends)
    added = task.sink.write(rows, NetChanges.of(changes.added, fresh=True))
    return Written(removed.rows + added.rows, removed.altered_values + added.altered_values)


class StageWriter(MirrorWriter):
    """A history's stage has only the current rows."""

    def _images(
        self, columns: MirrorColumns, into: Destination, changes: RowChanges
    ) -> tuple[Rows, pa.Array]:
        rows, after = super()._images(columns, into, changes)
        return versions.as_version(rows, staged_version(self._task.state)), after


class HistoryWriter(MirrorWriter):
    """The numbers of versions count the transactions that reach the task, so a replay gives the same ones."""

    def __init__(self, task: TableTask, batch: BatchContext) -> None:
        super().__init__(task, batch)
        self._commit: int | None = None
        self._last = self._before

    def write(self, changes: RowChanges) -> None:
        columns, into = self._place()
        if changes.is_repair:
            version = self._version_of(Commit(-1, int(time.time())))
            found = versions.between(*self._repaired(columns, into, changes), version, into.schema)
        else:
            found = self._logged(columns, into, changes)
        count = max(len(found.added), found.ended.num_rows)
        self._count(write_versions(self._task, into, found), count, changes.rows.zero_dates)

    def update(self, update: UpdateWhere) -> Iterator[Sequence[ChangeEvent]]:
        self._version_of(update.commit)
        return super().update(update)

    def settle(self) -> None:
        task, end = self._task, self._batch.end
        if self._last != self._before:
            clock = VersionClock(self._last, self._before, end.dump() if end else "")
            task.cache.count(task.id, replace(task.state.counters, clock=clock))

    @cached_property
    def _before(self) -> Version:
        task, clock = self._task, self._task.state.counters.clock
        comes_again = (
            clock.end and task.position and not task.position.covers(task.source.load_position(clock.end))
        )
        return clock.before if comes_again else clock.last

    def _version_of(self, commit: Commit) -> Version:
        if commit.number != self._commit:
            self._commit, self._last = (
                commit.number,
                Version(self._last.number + 1, max(self._last.time, commit.time)),
            )
        return self._last

    def _logged(
        self, columns: MirrorColumns, into: Destination, changes: RowChanges
    ) -> versions.VersionChanges:
        commits, times = (
            changes.rows.table.column(name).combine_chunks() for name in (COMMIT_NUMBER, COMMIT_TIME)
        )
        rows, kept = columns.rows(into, changes.rows)
        begun, after = self._last.number, changes.after
        numbers, times = versions.numbered(commits, times, self._last, self._commit)
        self._commit, self._last = commits[-1].as_py(), Version(numbers[-1].as_py(), times[-1].as_py())
        if kept is not None:
            after, numbers, times = (each.take(kept) for each in (after, numbers, times))
        return versions.from_images(rows, after, numbers, times, into.schema, begun)

    def _update_rows(self, into: Destination, update: UpdateWhere, returning: tuple[str, ...]) -> Written:
        """A second try would find other rows."""
        self._task.sink.expect_change()
        olds = self._task.sink.fetch(into, update.match, into.schema.names)
        news = Rows(olds.drop_columns([column.name for column in HISTORY_COLUMNS]))
        if update.assign is None:
            news = news.take(pa.arange(0, 0))
        else:
            assign = update.assign.take(positions_in(olds, update.match))
            values = {
                n: (assign if n in assign.table.column_names else news).table[n]
                for n in news.table.column_names
            }
            news = assign.with_table(pa.table(values))
        written = write_versions(self._task, into, versions.between(olds, news, self._last, into.schema))
        new = None if update.assign is None else news.table.select(returning)
        return replace(written, old=olds.select(returning), new=new)

    def _clear(self, into: Destination, truncation: Truncate) -> Written:
        self._task.sink.end_versions(into, None, versions.ends_at(self._version_of(truncation.commit), 1))
        return Written()
