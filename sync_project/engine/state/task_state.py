"""What a sync remembers about each task and each target table."""

from dataclasses import dataclass, field, replace

from sync_project.engine.state.lifecycle import Delay, Lifecycle, SnapshotState, Streaming
from sync_project.model.audit import Audit
from sync_project.model.schema import Column, SourceSchema, TableName, TableSchema
from sync_project.model.status import Counters, Phase


@dataclass(frozen=True)
class InsertState:
    """The source's columns as an INSERT's query was given them, and the target's columns that it fills.

    If it `has_digests`, its keys come with a digest of the source row. With `keeps_rows` it deletes nothing.
    """

    source: TableSchema
    into: TableSchema
    has_digests: bool = False
    keeps_rows: bool = False


@dataclass(frozen=True)
class TaskState:
    """One source table feeding one target table. `sync` last worked on it.

    `source_schema` is as of the checkpoint. `published` has the columns that the task's rows have in the target,
    `kept` those that the source has dropped since, and `snapshot_id` names the snapshot that the rows came from.
    `widened` names flag-like columns that were seen to hold more than 0 and 1. `query` is the shape of the query
    that made the rows, and `computed` names the columns that it added. A history still has rows, and so altered values,
    of its `earlier_snapshot_ids`.

    For an INSERT, `target_table` is its `insert_home`, and `published` describes its table of keys. A `replaced`
    INSERT is no longer in its script, and its results go once another is published in its table.
    """

    id: str
    table: TableName
    target_table: TableName
    shard: tuple[tuple[str, str], ...] = ()
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    source_schema: SourceSchema | None = None
    published: TableSchema | None = None
    snapshot_id: str = ""
    kept: tuple[Column, ...] = ()
    widened: tuple[str, ...] = ()
    insert: InsertState | None = None
    query: str = ""
    counters: Counters = field(default_factory=Counters)
    sync: str = ""
    replaced: bool = False
    audit: Audit = field(default_factory=Audit)
    earlier_snapshot_ids: tuple[str, ...] = ()
    computed: tuple[str, ...] = ()

    @property
    def phase(self) -> Phase:
        return self.lifecycle.phase

    @property
    def is_streaming(self) -> bool:
        return isinstance(self.lifecycle.state, Streaming)

    @property
    def checkpoint(self) -> str | None:
        return self.lifecycle.checkpoint

    @property
    def snapshot(self) -> SnapshotState | None:
        return self.lifecycle.snapshot

    @property
    def delay(self) -> Delay | None:
        return self.lifecycle.delay

    @property
    def source(self) -> SourceSchema:
        """For a task whose first snapshot has begun."""
        assert self.source_schema is not None
        return self.source_schema

    def without_rows(self) -> "TaskState":
        return replace(self, published=None, kept=(), counters=Counters())


@dataclass(frozen=True)
class TableState:
    """A target table. `layout` is None until the table is ours. `sync` last published rows in it.

    `reserved` are columns that we set out to add, on a sink where a crash can leave them outside the layout.
    """

    name: TableName
    sync: str = ""
    layout: TableSchema | None = None
    reserved: tuple[str, ...] = ()

    def with_layout(self, layout: TableSchema) -> "TableState":
        reserved = tuple(name for name in self.reserved if not layout.aliased.find(name))
        return replace(self, layout=layout, reserved=reserved)


@dataclass
class StoredState:
    tables: dict[TableName, TableState] = field(default_factory=dict)
    tasks: dict[str, TaskState] = field(default_factory=dict)
    checkpoints: dict[str, str] = field(default_factory=dict)
    in_doubt: set[str] = field(default_factory=set)

    def position(self, state: TaskState | None) -> str:
        return self.checkpoints.get(state.checkpoint or "", "") if state else ""
