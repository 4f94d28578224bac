"""Applies the log's changes to a mirror."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from sync_project.engine.materialize.collations import respelt
from sync_project.engine.materialize.compaction import net_changes, rekeyed_changes, without_ignored
from sync_project.engine.materialize.materializer import ChangeWriter
from sync_project.engine.materialize.mirror.columns import (
    computed_columns_of,
    mirror_rows,
    mirror_schema,
    published_destination,
    stage_destination,
)
from sync_project.engine.materialize.mirror.evolution import evolve
from sync_project.engine.materialize.transform import scoped, transform_assignment, transform_values
from sync_project.engine.schema.differences import differences, touches
from sync_project.engine.state.lifecycle import Invalidated, Stopped
from sync_project.engine.tasks.faults import SpoiledBatchError
from sync_project.model.cascades import effects, unknown_effects
from sync_project.model.changes import ChangeEvent, RowChanges, SchemaChanged, SnapshotNeeded, UpdateWhere
from sync_project.model.destination import Deletes, Destination, Written
from sync_project.model.errors import TableError, not_unique
from sync_project.model.rows import key_text
from sync_project.model.settings import Mutation


class MirrorWriter(ChangeWriter):
    def write(self, changes: RowChanges) -> None:
        task, into = self._task, self._destination()
        source_key, key = task.state.source.table.key, into.schema.key[len(into.scope) :]
        rows, after = without_ignored(into, changes.rows, changes.after, source_key)
        if not len(rows):
            return
        rows = mirror_rows(task.mapping, into, rows)
        if source_key and key != source_key:
            net = rekeyed_changes(rows, after, source_key, into)
        else:
            net = net_changes(rows, after, key, into)
        if (
            task.mapping.settings.key
            and not into.staged
            and into.deletes is not Deletes.IGNORE
            and net.fresh.true_count
        ):
            fresh = net.rows.table.select(into.schema.key).filter(net.fresh)
            if (taken := task.sink.fetch(into, fresh, into.schema.key)).num_rows:
                raise not_unique(into.table, key_text(taken, into.schema.key, 0))
        if len(net.rows):
            self._count(task.sink.write(into, net), len(net.rows), changes.rows.zero_dates)

    def update(self, update: UpdateWhere) -> Iterator[Sequence[ChangeEvent]]:
        task, into, snapshot = self._task, self._destination(), self._task.state.snapshot
        # A snapshot that was read over time may already have this change, and lack the rows that it matched.
        fuzzy = snapshot is not None and not snapshot.exact
        if fuzzy and not update.repeatable:
            reason = "rows moved during the copy in a way that the binlog does not spell out"
            raise SpoiledBatchError([SnapshotNeeded(task.handle, reason)], needs_whole_read=True)
        if into.deletes is Deletes.IGNORE if update.assign is None else into.mutation is Mutation.IGNORE:
            yield unknown_effects(update.cascade)
            return
        if update.assign is not None and not self._computed_from().isdisjoint(
            update.assign.table.column_names
        ):
            raise TableError(
                "a change was logged without the rest of its row, which the computed columns need"
            )
        if fuzzy and update.cascade:
            own = SnapshotNeeded(task.handle, "a chain of foreign key actions ran through it during the copy")
            raise SpoiledBatchError([*unknown_effects(update.cascade), own], needs_whole_read=True)
        update = respelt(update, task.source, partial(task.sink.spellings, into, update.match))
        if not update.match.num_rows:
            return
        for handle in update.cascade.tasks if update.cascade else ():
            self._batch.tasks[handle].sink.expect_cascade()
        match = scoped(into, transform_values(task.mapping, into, update.match))
        assign = (
            transform_assignment(task.mapping, into, update.assign, update.time) if update.assign else None
        )
        self._count(Written(), match.num_rows)
        for part, assigned in self._parts(into, match, assign):
            written = task.sink.update_where(into, part, assigned, update.cascade)
            self._count(written)
            if update.cascade:
                yield effects(update.cascade, written.old, written.new, update.time)

    def change_schema(self, change: SchemaChanged) -> None:
        task, state = self._task, self._task.state
        old, new = state.source.table, change.schema.table
        changes = ", ".join(differences(old, new, change.renames, change.dropped))
        before, after = (mirror_schema(task.mapping, schema) for schema in (old, new))
        if task.forbids_changes and differences(before, after, change.renames, change.dropped):
            task.apply(Stopped(changes or "the type of a column changed"))
        elif touches(old, change, self._computed_from()):
            task.apply(Invalidated("a column that its computed columns read has changed"))
        elif state.is_streaming:
            layout = task.table.layout
            evolve(task, change)
            task.report_aliases(layout)
            if changes:
                task.report(f"At the source, {changes}.")
        elif (
            changes
            or state.lifecycle.from_log
            or any(c.flag_like != old.column(c.name).flag_like for c in new.columns)
        ):
            task.apply(Invalidated(f"{changes or 'its columns changed'} during the copy"))
        else:
            task.save(replace(state, source_schema=change.schema))

    def truncate(self) -> None:
        into = self._destination()
        if self._task.forbids_changes:
            self._task.apply(Stopped("the source table was truncated"))
        elif into.deletes is not Deletes.IGNORE:
            self._count(self._task.sink.clear(into))
            self._task.report("The source table was truncated.")

    def widen(self, names: Collection[str]) -> None:
        task = self._task
        if task.state.is_streaming and not task.mapping.query:
            self._batch.check_quick(task, task.table_rows, "a change of its columns")
            evolve(task, SchemaChanged(task.id, task.state.source), names)
            task.report(f"Now an integer, having a value other than 0 and 1: {', '.join(names)}.")
        else:
            super().widen(names)

    def _destination(self) -> Destination:
        task = self._task
        return (
            published_destination(task)
            if task.state.is_streaming
            else stage_destination(task.mapping, task.state)
        )

    def _computed_from(self) -> frozenset[str]:
        query = self._task.mapping.query
        return computed_columns_of(query, self._destination().schema).inputs if query else frozenset()
