"""Tables whose changes cascade, and their deletes that wait to be worked out together."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.images import Images
from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.images import split_update
from sync_project.connectors.mysql.source.binlog.stamps import event_time
from sync_project.connectors.mysql.source.binlog.tracker import Tracker, decoder_for
from sync_project.model.cascades import effects, unknown_effects
from sync_project.model.changes import ChangeEvent, Commit, SnapshotNeeded
from sync_project.model.errors import TableError, blaming_table
from sync_project.model.foreign_keys import Cascade, ForeignKeyGraph
from sync_project.model.schema import TableName


class Parent:
    """What the rows after one table map set off. `reached` has the tasks that a delete can alter."""

    def __init__(
        self,
        server: Server,
        table_map: bytes,
        graph: ForeignKeyGraph,
        definitions: Mapping[TableName, TableDefinition | None],
        trackers: Mapping[str, Tracker],
    ) -> None:
        self._server, self._table_map = server, table_map
        self._table = table = events.mapped_table(table_map)
        self._definition = definition = definitions.get(table)
        self.reached = frozenset(graph.reached(table, None))
        # A versioned table logs its deletes as updates, and so may one that is new to us.
        may_delete = definition.versioned and bool(self.reached) if definition else table in definitions
        self._updates_cascade = may_delete or bool(graph.reached(table, graph.referenced(table)))
        self.cascades = bool(self.reached) or self._updates_cascade
        actions = graph.actions(table, None)
        self.only_deletes = all(effect is None for _, effect in actions)
        # Where two keys lead to one table, a NULL that one sets may hide a row from the other.
        in_any_order = self.only_deletes or len({child for child, _ in actions}) == len(actions)
        # An `UpdateWhere` has one time and one commit.
        self._may_wait = in_any_order and not any(trackers[task].stamped for task in self.reached)

    @property
    def can_gather(self) -> bool:
        return self._may_wait and self.decoder is not None

    @cached_property
    def decoder(self) -> RowDecoder | None:
        if self._definition is None:
            return None
        try:
            with blaming_table():
                return decoder_for(self._server, self._definition, self._table_map)
        except (DecodeError, TableError):
            return None

    def acting(self, logged: Iterable[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The deletes among these rows events that may set something off, and the updates."""
        deletes: list[bytes] = []
        updates: list[bytes] = []
        for event in logged:
            if event[4] not in events.INSERTS and events.checks_foreign_keys(event):
                (deletes if event[4] in events.DELETES else updates).append(event)
        return deletes if self.reached else [], updates if self._updates_cascade else []

    def effects(
        self, graph: ForeignKeyGraph, trackers: Iterable[Tracker], logged: Sequence[bytes], commit: Commit
    ) -> tuple[list[ChangeEvent], list[str]]:
        """Of events that are all deletes or all updates. Also gives the tasks that they may reach."""
        table, deletes = self._table, logged[0][4] in events.DELETES
        if self._definition is None:
            reason = f"{table}, whose changes cascade to this table, is new"
            return [SnapshotNeeded(t.task, reason) for t in trackers if table in t.definitions], []
        cascades = [Cascade(graph, table, None)] if deletes or self._definition.versioned else []
        cascades += [] if deletes else [Cascade(graph, table, graph.referenced(table))]
        changes: list[ChangeEvent] | None = None
        with suppress(DecodeError, TableError), blaming_table():
            if self.decoder:
                runs, time = (
                    self.decoder.decode(logged, "delete" if deletes else "update"),
                    event_time(logged[-1]),
                )
                changes = [change for run in runs for change in _effects(graph, table, run, time, commit)]
        if changes is None:
            changes = [change for cascade in cascades for change in unknown_effects(cascade)]
        return changes, [task for cascade in cascades for task in cascade.tasks] if changes else []


class GatheredDeletes:
    """Deletes of parents, whose effects can wait until a table that they reach is written in another way.

    Rows can be deleted in any order, so effects that only delete can also wait past other deletes.
    """

    def __init__(self) -> None:
        self.events: dict[Parent, list[bytes]] = {}
        self._reached: set[str] = set()
        self._only_deletes = True

    def add(self, parent: Parent, deletes: Sequence[bytes]) -> None:
        if parent not in self.events:
            self.events[parent] = []
            self._reached |= parent.reached
            self._only_deletes &= parent.only_deletes
        self.events[parent] += deletes

    def reach(self, tasks: Collection[str]) -> bool:
        return not self._reached.isdisjoint(tasks)

    def must_precede_rows(self, tasks: Collection[str], logged: Iterable[bytes]) -> bool:
        return self.reach(tasks) and not (self._only_deletes and all(e[4] in events.DELETES for e in logged))

    def must_precede_deletes(self, parent: Parent) -> bool:
        return (
            parent not in self.events
            and self.reach(parent.reached)
            and not (self._only_deletes and parent.only_deletes)
        )


def _effects(
    graph: ForeignKeyGraph, table: TableName, images: Images, time: int, commit: Commit
) -> list[ChangeEvent]:
    referenced = graph.referenced(table)
    before, after = (
        [name for name in referenced if present is None or name in present]
        for present in (images.before_columns, images.after_columns)
    )
    old, new = split_update(images)
    if images.operation == "delete":
        return effects(Cascade(graph, table, None), old.table.select(before), None, time, commit)
    return effects(
        Cascade(graph, table, referenced), old.table.select(before), new.table.select(after), time, commit
    )
