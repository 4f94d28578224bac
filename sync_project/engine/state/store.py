"""The state of all syncs in one target database, kept in its sink's records."""

from collections.abc import Collection, Iterable, Mapping

from sync_project.engine.state.stored_format import (
    counters_json,
    read_table,
    read_task,
    table_json,
    task_json,
)
from sync_project.engine.state.task_state import StoredState, TableState, TaskState
from sync_project.interfaces.records import (
    ALTERED_VALUES,
    CHECKPOINTS,
    CHUNKS,
    DOUBTS,
    HISTORY,
    TABLES,
    TASKS,
)
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Chunk
from sync_project.model.cascades import NUL_STAND_IN
from sync_project.model.schema import TableName
from sync_project.model.status import Counters

HISTORY_DAYS = 90


class StateStore:
    """Reading needs no lease. Writing belongs in a transaction of the sink."""

    def __init__(self, sink: Sink) -> None:
        self._records, self._has_doubts = sink.records, not sink.capabilities.atomic

    def source_tables(self) -> dict[str, TableName]:
        """By task."""
        found = self._records.read(TASKS, ["id", "source_database", "source_table"])
        return {id: TableName(*name) for id, *name in found}

    def homes(self) -> dict[str, TableName]:
        """The `target_table` of every task, as of one moment."""
        return {id: TableName(*name) for id, *name in self._records.read(TASKS, ["id", *TABLES.key])}

    def load(self, tables: Collection[TableName]) -> StoredState:
        read, stored, tables = self._records.read, StoredState(), set(tables)
        names = {table.name for table in tables}
        for (text,) in read(TABLES, ["state"], table_name=names):
            if text and (table := read_table(text)).name in tables:
                stored.tables[table.name] = table
        # A worker may move tasks to another checkpoint between the two reads.
        missing: set[str] | None = None
        while True:
            found = read(TASKS, ["state", "counters", "checkpoint"], table_name=names)
            used = {checkpoint for *_, checkpoint in found if checkpoint}
            stored.checkpoints = self.positions(used)
            earlier, missing = missing, used - stored.checkpoints.keys()
            if not missing or missing == earlier:
                break
        for text, counters, checkpoint in found:
            task = read_task(text, counters, checkpoint if checkpoint in stored.checkpoints else None)
            if task.target_table in tables:
                stored.tasks[task.id] = task
        if self._has_doubts and stored.tasks:
            stored.in_doubt = {id for (id,) in read(DOUBTS, ["unit"]) if id in stored.tasks}
        return stored

    def positions(self, checkpoints: Collection[str]) -> dict[str, str]:
        return dict(self._records.read(CHECKPOINTS, ["id", "position"], id=checkpoints))

    def save_tables(self, tables: Iterable[TableState]) -> None:
        self._records.write(
            TABLES, [{**_table_fields(table.name), "state": table_json(table)} for table in tables]
        )

    def save_tasks(self, tasks: Iterable[TaskState]) -> None:
        records = [
            {
                "id": task.id,
                **_table_fields(task.target_table),
                "source_database": task.table.namespace,
                "source_table": task.table.name,
                "phase": task.phase.value,
                "note": task.lifecycle.explanation.replace("\0", NUL_STAND_IN),
                "checkpoint": task.checkpoint,
                "counters": counters_json(task.counters),
                "state": task_json(task),
            }
            for task in tasks
        ]
        self._records.write(TASKS, records)

    def save_counters(self, tasks: Iterable[TaskState]) -> None:
        self._records.write(
            TASKS, [{"id": task.id, "counters": counters_json(task.counters)} for task in tasks]
        )

    def delete_tasks(self, ids: Collection[str]) -> None:
        self._records.delete(TASKS, id=ids)

    def save_checkpoints(self, positions: Mapping[str, str]) -> None:
        self._records.write(
            CHECKPOINTS, [{"id": id, "position": position} for id, position in positions.items()]
        )

    def move_tasks(self, ids: Iterable[str], checkpoint: str) -> None:
        self._records.write(TASKS, [{"id": id, "checkpoint": checkpoint} for id in ids])

    def forget_checkpoints(self, checkpoints: Collection[str]) -> None:
        """Those that a task of any sync still has stay."""
        used = self._records.read(TASKS, ["checkpoint"], checkpoint=checkpoints)
        self._records.delete(CHECKPOINTS, id=set(checkpoints) - {id for (id,) in used})

    def add_doubts(self, ids: Iterable[str]) -> None:
        self._records.write(DOUBTS, [{"unit": id} for id in ids])

    def delete_doubts(self, ids: Collection[str]) -> None:
        if self._has_doubts:
            self._records.delete(DOUBTS, unit=ids)

    def add_history(self, task: TaskState, event: str) -> None:
        record = {
            **_table_fields(task.target_table),
            "unit": task.id,
            "event": event.replace("\0", NUL_STAND_IN),
        }
        self._records.write(HISTORY, [record])

    def forget_history(self, table: TableName) -> None:
        self._records.delete(HISTORY, table_schema=[table.namespace], table_name=[table.name])

    def prune_history(self) -> None:
        self._records.delete(HISTORY, HISTORY_DAYS)

    def chunks(self, stage: str) -> dict[Chunk, int]:
        """Those that the stage has, with their numbers of rows."""
        found = self._records.read(
            CHUNKS, ["number", "lower_bound", "upper_bound", "row_count"], stage=[stage]
        )
        return {Chunk(*row[:3]): row[3] for row in found}

    def add_chunk(self, stage: str, chunk: Chunk, rows: int, zero_dates: int) -> None:
        values = (stage, chunk.number, chunk.lower, chunk.upper, rows, zero_dates)
        self._records.write(CHUNKS, [dict(zip(CHUNKS.fields, values, strict=True))])

    def take_counters(self, stage: str) -> Counters:
        """What the stage's chunks had altered. The chunks are forgotten, since it is being published."""
        zero_dates = sum(count for (count,) in self._records.read(CHUNKS, ["zero_dates"], stage=[stage]))
        self.forget_chunks([stage])
        return Counters(
            altered_values=self._records.count(ALTERED_VALUES, generation=[stage]), zero_dates=zero_dates
        )

    def forget_chunks(self, stages: Collection[str]) -> None:
        self._records.delete(CHUNKS, stage=stages)

    def forget_altered_values(self, snapshot_ids: Iterable[str]) -> None:
        self._records.delete(ALTERED_VALUES, generation=set(snapshot_ids) - {""})

    def forget_tables(self, tables: Collection[TableName], tasks: Collection[TaskState]) -> None:
        """All about these tables and their tasks but for stages, in an order that can be repeated after a crash."""
        ids = [task.id for task in tasks]
        snapshot_ids = {id for task in tasks for id in (task.snapshot_id, *task.earlier_snapshot_ids) if id}
        self.forget_altered_values(snapshot_ids)
        self.forget_chunks(snapshot_ids)
        for kind in (HISTORY, TABLES):
            for namespace in {table.namespace for table in tables}:
                names = [table.name for table in tables if table.namespace == namespace]
                self._records.delete(kind, table_schema=[namespace], table_name=names)
        self.delete_tasks(ids)
        self.delete_doubts(ids)
        self.forget_checkpoints([task.checkpoint for task in tasks if task.checkpoint])


def _table_fields(table: TableName) -> dict[str, str]:
    return {"table_schema": table.namespace, "table_name": table.name}
