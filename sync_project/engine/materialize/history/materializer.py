"""The materializer of a CTAS or CDAS with 'sink.mode' = 'history'."""

from collections.abc import Callable
from dataclasses import replace

from sync_project.engine.materialize.history.merging import merge_snapshot
from sync_project.engine.materialize.history.versions import as_version
from sync_project.engine.materialize.history.writer import HistoryWriter, StageWriter, staged_version
from sync_project.engine.materialize.materializer import BatchContext, ChangeWriter, Occupancy
from sync_project.engine.materialize.mirror.materializer import MirrorMaterializer
from sync_project.engine.state.task_state import TaskState
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.reports import DiscoveredMapping
from sync_project.interfaces.sink import Sink
from sync_project.model.destination import Deletes, Destination
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.schema import SourceSchema, TableSchema
from sync_project.model.settings import Mutation
from sync_project.model.status import Counters, VersionClock


class HistoryMaterializer(MirrorMaterializer):
    def describe(self, source: SourceSchema, sink: Callable[[], Sink]) -> DiscoveredMapping:
        self._check(source.table)
        return super().describe(source, sink)

    def stage_transform(self, state: TaskState) -> Callable[[Rows], Rows]:
        transform, version = super().stage_transform(state), staged_version(state)
        return lambda rows: as_version(transform(rows), version)

    def review(self, task: TableTask) -> None:
        self._check(task.state.source.table)
        super().review(task)

    def prepare_snapshot(self, task: TableTask, occupancy: Occupancy) -> tuple[tuple[str, str], ...]:
        self._check(task.state.source.table)
        return super().prepare_snapshot(task, occupancy)

    def writer(self, task: TableTask, batch: BatchContext) -> ChangeWriter:
        return (HistoryWriter if task.state.is_streaming else StageWriter)(task, batch)

    def _put_rows(self, task: TableTask, stage: Destination, into: Destination) -> Counters:
        published, old = task.state.published, task.table.layout
        # A new shard has no versions, but its types may be at odds with those of the others' versions.
        converts = old and old.is_history and (into.layout.retypes(old) or into.layout.retypes(stage.layout))
        if (published and published.is_history) or (converts and into.scope):
            return merge_snapshot(task, stage, into)
        counters = super()._put_rows(task, stage, replace(into, deletes=Deletes.REMOVE))
        return replace(counters, clock=VersionClock(staged_version(task.state)))

    def _check(self, source: TableSchema) -> None:
        mapping, settings = self.mapping, self.mapping.settings
        if not source.key:
            raise TableError(
                f"{mapping.table} has no key, so the versions of one row cannot be told from other rows.",
                "Give it a primary key, or sync it without 'sink.mode' = 'history'.",
                mapping.place,
            )
        others = {
            "'sink.soft-delete'": settings.soft_delete,
            "'ignoredelete'": settings.ignore_deletes,
            "'mutatetype' = 'insertorignore'": settings.mutation is Mutation.IGNORE,
            "A key other than the source's": settings.key and set(settings.key) != set(source.key),
        }
        for name in (name for name, is_given in others.items() if is_given):
            raise TableError(
                f"{name} does not go with 'sink.mode' = 'history'.", "Remove one of them.", mapping.place
            )
