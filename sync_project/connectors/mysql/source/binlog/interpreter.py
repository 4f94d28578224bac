"""Turns committed transactions into events for the tasks that have yet to see them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from sync_project.connectors.mysql.ddl import statements as ddl
from sync_project.connectors.mysql.decoding._kernel import ROWS_EVENT_TYPES, TableRows
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events, statements
from sync_project.connectors.mysql.source.binlog.foreign_keys import foreign_key_graph
from sync_project.connectors.mysql.source.binlog.images import FULL_IMAGES, changes_for
from sync_project.connectors.mysql.source.binlog.parents import GatheredDeletes, Parent
from sync_project.connectors.mysql.source.binlog.stamps import stamped_changes
from sync_project.connectors.mysql.source.binlog.subscribers import Subscribers
from sync_project.connectors.mysql.source.binlog.tracker import Tracker, decoder_for, layout_of
from sync_project.connectors.mysql.source.binlog.transactions import STATEMENT_FORMAT, Transaction
from sync_project.connectors.mysql.source.binlog.virtual_values import with_selected_values
from sync_project.connectors.mysql.source.binlog.writes import SideEffects, written_directly
from sync_project.model.changes import (
    ChangeEvent,
    Commit,
    Doubted,
    HugeTransaction,
    SchemaChanged,
    SnapshotNeeded,
    TableDropped,
    Truncate,
    UpdateWhere,
)
from sync_project.model.errors import BusyError, TableError, blaming_table
from sync_project.model.foreign_keys import ForeignKeyGraph
from sync_project.model.schema import TableName

_TABLE_ID = slice(events.BODY, events.BODY + 6)
_AMBIGUOUS = (ddl.Truncate, ddl.AlterTable, ddl.RenameTables)  # these do not say TEMPORARY
_OVERRUN_BYTES = 1 << 20  # A transaction may overfill a batch by this much before it is split.
_ROW_FORMAT = "Have every connection to the source use binlog_format=ROW."
_WITHOUT_MERGE = "Sync the members of the MERGE table, and write to them directly."


class Interpreter:
    """Rows wait undecoded until something needs them in order, so that the kernel gets many at once."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._changes: list[ChangeEvent] = []
        self._waiting: dict[str, Tracker] = {}
        self._trackers: dict[str, Tracker] = {}
        self._by_table: dict[TableName, list[Tracker]] = {}
        self._by_layout: dict[bytes, Subscribers] = {}
        self._definitions: dict[TableName, TableDefinition | None] = {}
        self._foreign_keys: ForeignKeyGraph | None = None
        self._gathered = GatheredDeletes()
        self._doubted: set[str] = set()
        self._transactions = self._commit_time = 0
        self.side_effects = SideEffects(server)
        self.size = 0
        self.tables_changed = False
        self.saw_ddl = False

    def serve(self, trackers: Iterable[Tracker]) -> None:
        """The transactions to come are for these trackers."""
        self._cascade_gathered()
        self._trackers = {tracker.task: tracker for tracker in trackers if not tracker.stopped}
        self._foreign_keys = None
        self._by_layout = {}

    def take_changes(self) -> list[ChangeEvent]:
        self._cascade_gathered()
        self._decode(list(self._waiting.values()))
        changes, self._changes, self.size, self.saw_ddl = self._changes, [], 0, False
        self._doubted.clear()
        return changes

    def interpret(self, transaction: Transaction, batch_bytes: int) -> Iterator[HugeTransaction]:
        """Yields whenever the transaction has filled a batch."""
        self._transactions, self._commit_time = self._transactions + 1, transaction.time
        if transaction.doubt:
            self._doubt_all(transaction.doubt)
        mapped: dict[bytes, Subscribers] = {}
        replacing, earlier_size, taken, huge = False, self.size, 0, None
        for number, event in enumerate(transaction):
            kind, taken = event[4], taken + len(event)
            if kind == events.TABLE_MAP:
                mapped[event[_TABLE_ID]] = self._subscribers_of(event)
            elif kind in ROWS_EVENT_TYPES:
                undone = bool(transaction.undone) and any(number in span for span in transaction.undone)
                if replacing:
                    self._replaced(mapped[event[_TABLE_ID]])
                    replacing = False
                self._rows(mapped[event[_TABLE_ID]], event, undone)
                if self.size > batch_bytes + _OVERRUN_BYTES:
                    size = (self.size - earlier_size) * transaction.length // taken
                    yield (huge := huge or HugeTransaction(self._tasks_of(transaction), size))
            elif kind == events.ANNOTATION:
                replacing = True
            else:
                self._statement(event)

    def _tasks_of(self, transaction: Transaction) -> frozenset[str]:
        reached = (each for each in self._trackers.values() if transaction.tables & each.definitions.keys())
        return frozenset(tracker.task for tracker in reached)

    def interpret_stretch(self, tables: Sequence[TableRows], count: int, batch_bytes: int) -> bool:
        """Takes the rows of `count` plain transactions a table at a time, or else none of them."""
        groups = [(self._subscribers_of(rows.table_map), rows) for rows in tables]
        if any(subscribers.overlapping or subscribers.unprepared for subscribers, _ in groups):
            return False
        size = sum(subscribers.size(rows.events) for subscribers, rows in groups)
        if self.size + size > batch_bytes + _OVERRUN_BYTES or (deletes := self._in_any_order(groups)) is None:
            return False
        for subscribers, rows in groups:
            if self._gathered.must_precede_rows(subscribers.tasks, rows.events):
                self._cascade_gathered()
            for tracker in subscribers.trackers:
                commits = (Commit(self._transactions + number, time) for number, time in rows.commits)
                self._hold(tracker, rows.events, commits)
        for parent, logged in deletes.events.items():
            self._gather(parent, logged)
        self.size += size
        self._transactions += count
        return True

    def _in_any_order(self, groups: Sequence[tuple[Subscribers, TableRows]]) -> GatheredDeletes | None:
        """The deletes that cascade. None if a cascade makes it matter in what order the tables were written."""
        gathered = GatheredDeletes()
        for subscribers, rows in groups:
            if parent := subscribers.parent:
                deletes, updates = parent.acting(rows.events)
                if updates and self._effects(parent, updates)[0]:
                    return None
                if deletes and (not parent.can_gather or gathered.must_precede_deletes(parent)):
                    return None
                if deletes:
                    gathered.add(parent, deletes)
        ordered = any(gathered.must_precede_rows(each.tasks, rows.events) for each, rows in groups)
        return None if ordered else gathered

    @property
    def _commit(self) -> Commit:
        return Commit(self._transactions, self._commit_time)

    def _graph(self) -> ForeignKeyGraph:
        if self._foreign_keys is None:
            self._by_table, self._definitions = defaultdict(list), {}
            for tracker in self._trackers.values():
                self._by_table[tracker.table].append(tracker)
                self._definitions.update(tracker.definitions)
            unlogged = {} if self._server.logs_cascades else self._definitions
            self._foreign_keys = foreign_key_graph(unlogged, self._trackers.values())
        return self._foreign_keys

    def _subscribers_of(self, table_map: bytes) -> Subscribers:
        if known := self._by_layout.get(layout_of(table_map)):
            return known
        graph, table = self._graph(), events.mapped_table(table_map)
        overlapping = [tracker for tracker in self._trackers.values() if table in tracker.overlapping]
        parent = Parent(self._server, table_map, graph, self._definitions, self._trackers)
        subscribers = Subscribers(
            table_map, self._by_table.get(table, []), overlapping, parent if parent.cascades else None
        )
        self._by_layout[subscribers.layout] = subscribers
        return subscribers

    def _rows(self, subscribers: Subscribers, event: bytes, undone: bool) -> None:
        logged = [event]
        if subscribers.overlapping:
            table = subscribers.table
            reason = f"a write to {table}, which shares rows with it through MERGE, may have changed it"
            self._request_snapshots(subscribers.overlapping, reason, _WITHOUT_MERGE)
        if self._gathered.must_precede_rows(subscribers.tasks, logged):
            self._cascade_gathered()
        for tracker in subscribers.unprepared:
            self._prepare(tracker, subscribers)
        for tracker in subscribers.trackers:
            if not (undone and tracker.definition.transactional):
                self._hold(tracker, logged, [self._commit] if tracker.stamped else ())
        self.size += subscribers.size(logged)
        if (parent := subscribers.parent) and not undone:
            deletes, updates = parent.acting(logged)
            if deletes and parent.can_gather:
                self._gather(parent, logged)
            elif deletes or updates:
                self._cascade(parent, logged)

    def _hold(self, tracker: Tracker, logged: Sequence[bytes], commits: Iterable[Commit]) -> None:
        if tracker.decoder and not tracker.stopped:
            tracker.pending += logged
            if tracker.stamped:
                tracker.commits += commits
            self._waiting[tracker.task] = tracker

    def _replaced(self, subscribers: Subscribers) -> None:
        """MariaDB logs a REPLACE as an update, and a partial image omits the columns that went back to defaults."""
        reason = "a REPLACE was logged without all the values that it set"
        self._request_snapshots(subscribers.trackers, reason, FULL_IMAGES)

    def _prepare(self, tracker: Tracker, subscribers: Subscribers) -> None:
        self._decode([tracker])
        try:
            with blaming_table():
                tracker.decoder = decoder_for(self._server, tracker.definition, subscribers.table_map)
            tracker.layout = subscribers.layout
        except DecodeError as error:
            remedy = "Do not change the table with sql_log_bin=0."
            reason = f"its rows in the binlog have another shape ({error})"
            self._emit([SnapshotNeeded(tracker.task, reason, remedy)])
        except TableError as error:
            self._emit([SnapshotNeeded(tracker.task, error.cause, error.remedy)])

    def _gather(self, parent: Parent, deletes: Sequence[bytes]) -> None:
        if self._gathered.must_precede_deletes(parent):
            self._cascade_gathered()
        self._gathered.add(parent, deletes)

    def _cascade_gathered(self) -> None:
        gathered, self._gathered = self._gathered, GatheredDeletes()
        for parent, deletes in gathered.events.items():
            self._cascade(parent, deletes)

    def _cascade(self, parent: Parent, logged: Sequence[bytes]) -> None:
        changes, tasks = self._effects(parent, logged)
        if self._gathered.reach(tasks):
            self._cascade_gathered()
        self._decode([self._waiting[task] for task in dict.fromkeys(tasks) if task in self._waiting])
        self._emit(changes)
        self.size += sum(4096 + (c.match.nbytes if isinstance(c, UpdateWhere) else 0) for c in changes)

    def _effects(self, parent: Parent, logged: Sequence[bytes]) -> tuple[list[ChangeEvent], list[str]]:
        return parent.effects(self._graph(), self._trackers.values(), logged, self._commit)

    def _statement(self, event: bytes) -> None:
        self._cascade_gathered()
        statement, dialect = statements.read_statement(self._server, event)
        self.tables_changed |= statements.may_change_listing(statement)
        if isinstance(statement, ddl.Write):
            written = written_directly(statement, self._trackers.values())
            self._request_snapshots(written, STATEMENT_FORMAT, _ROW_FORMAT)
            if not self.side_effects.rule_out(statement):
                self._doubt_all(f"{STATEMENT_FORMAT}, and may have reached other tables")
            return
        if self.side_effects.overturned_by(statement):
            self._doubt_all("a write that was logged as a statement may have fired a trigger that is gone")
        if isinstance(statement, ddl.Harmless):
            return
        if event[17] & events.USES_TEMPORARY_TABLE and isinstance(statement, _AMBIGUOUS):
            reason = "a statement named it, or a temporary table of the same name"
            statement = ddl.Rewrite(tuple(statements.named_tables(statement)), reason)
        self._graph()
        named = {table for table in self._definitions if statements.concerns(statement, table)}
        if named:  # A foreign key at the target is checked before DDL, so no table may be behind.
            self._decode(list(self._waiting.values()))
        for tracker in list(self._trackers.values()):
            if named.isdisjoint(tracker.definitions) and not statements.concerns_merge(statement, tracker):
                continue
            self._decode([tracker])
            try:
                with blaming_table():
                    change = None if tracker.stopped else statements.follow(tracker, statement, dialect)
            except TableError as error:
                change = SnapshotNeeded(tracker.task, error.cause, error.remedy)
            if change:
                self._emit([Truncate(change.task, self._commit) if isinstance(change, Truncate) else change])
                self.saw_ddl = True

    def _request_snapshots(self, trackers: Iterable[Tracker], reason: str, remedy: str) -> None:
        self._emit([SnapshotNeeded(t.task, reason, remedy) for t in trackers if not t.stopped])

    def _doubt_all(self, reason: str) -> None:
        self._emit([Doubted(task, reason) for task in self._trackers if task not in self._doubted])
        self._doubted.update(self._trackers)

    def _decode(self, trackers: Sequence[Tracker]) -> None:
        for tracker in trackers:
            pending, commits, tracker.pending, tracker.commits = tracker.pending, tracker.commits, [], []
            self._waiting.pop(tracker.task, None)
            if not pending or tracker.stopped or tracker.decoder is None:
                continue
            try:
                with blaming_table():
                    decode = partial(_decoded, tracker, tracker.decoder)
                    changes = (
                        stamped_changes(pending, commits, tracker.decoder, decode)
                        if commits
                        else decode(pending)
                    )
                    changes = with_selected_values(self._server, tracker, changes)
            except DecodeError as error:
                changes = [SnapshotNeeded(tracker.task, f"its rows in the binlog cannot be read ({error})")]
            except TableError as error:
                changes = [SnapshotNeeded(tracker.task, error.cause, error.remedy)]
            except BusyError as error:
                error.task = tracker.task
                raise
            self._emit(changes, tracker)

    def _emit(self, changes: Iterable[ChangeEvent], tracker: Tracker | None = None) -> None:
        for change in changes:
            self._changes.append(change)
            if isinstance(change, SnapshotNeeded | TableDropped | SchemaChanged):
                concerned = tracker or self._trackers.get(change.task)
                if concerned and not isinstance(change, SchemaChanged):
                    concerned.stopped = True
                    self._trackers.pop(change.task, None)
                self._foreign_keys, self._by_layout = None, {}


def _decoded(tracker: Tracker, decoder: RowDecoder, pending: Sequence[bytes]) -> list[ChangeEvent]:
    return [
        change
        for run in decoder.decode(pending)
        for change in changes_for(tracker.task, tracker.definition, run)
    ]
