"""Writes a batch's steps, inside the transactions that the caller has opened."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.cowriters import Withdrawal
from sync_project.engine.dimensions import SyncedDimensions
from sync_project.engine.evolution import differences, evolve, touches
from sync_project.engine.inserting import Inserting
from sync_project.engine.ledger import Unit
from sync_project.engine.reduction import (
    net_changes,
    not_unique,
    positions_in,
    rekeyed_changes,
    without_ignored,
)
from sync_project.engine.reporting import Reporter
from sync_project.engine.setbacks import Setbacks, forbids_changes
from sync_project.engine.shaping import (
    NotFlagsError,
    computing,
    scoped,
    shaped_assignment,
    shaped_rows,
    shaped_schema,
    shaped_values,
    stage_destination,
    stamped,
    table_destination,
)
from sync_project.model.changes import (
    CopyAgain,
    Dropped,
    Edit,
    Emptied,
    RowChanges,
    SchemaChanged,
    Step,
    at_time,
)
from sync_project.model.errors import BusyError, TableError, blaming_table
from sync_project.model.plan import Mutation
from sync_project.model.reports import Phase
from sync_project.model.source import Rereader, Source
from sync_project.model.target import MOST_SPELLINGS, Destination, Written


class SpoiledBatchError(Exception):
    """Some units must be copied again. The batch is undone, so that they stay at the end of a transaction."""

    def __init__(self, steps: Iterable[CopyAgain], *, needs_snapshot: bool = False) -> None:
        self.steps = list(steps)
        self.needs_snapshot = needs_snapshot


class LockedOutError(Exception):
    def __init__(self, unit: Unit, error: BusyError) -> None:
        self.unit = unit
        self.error = error


class Applier:
    """Serves one transaction. `units` are those that the stream was opened for."""

    def __init__(
        self, units: Mapping[str, Unit], source: Source, setbacks: Setbacks, reporter: Reporter
    ) -> None:
        self._units, self._source, self._setbacks, self._reporter = units, source, setbacks, reporter
        self._written: dict[str, Unit] = {}
        self._unfinished: dict[str, Inserting] = {}
        self._withdrawals: dict[str, Withdrawal] = {}
        self._upserted: dict[str, list[pa.Table]] = {}
        self._waiting: list[Step] = []  # for the tables that they look rows up in
        self._depth = 0

    @cached_property
    def _dimensions(self) -> SyncedDimensions:
        return SyncedDimensions(self._units.values())

    @cached_property
    def _inserters(self) -> Counter[tuple[str, str, str]]:
        return Counter(unit.feed.label for unit in self._units.values() if unit.feed.settings.inserts)

    def apply(self, steps: list[Step]) -> None:
        self._apply_all(steps)
        while self._waiting:
            self._finish_inserts()
            self._check_dimensions()
            waiting, self._waiting, self._depth = self._waiting, [], self._depth + 1
            self._apply_all(waiting)
        self._depth = 0

    def _apply_all(self, steps: list[Step]) -> None:
        if spoilt := [
            s for s in steps if isinstance(s, CopyAgain) and not s.by_ddl and self._streaming(s.unit)
        ]:
            raise SpoiledBatchError(spoilt)
        for step in steps:
            unit = self._streaming(step.unit)
            if unit and unit.feed.query and self._dimensions.depth(unit) > self._depth:
                self._waiting.append(step)
            elif unit:
                self._attempt(unit, step)
            elif isinstance(step, Edit) and step.onward:
                self._apply_all(step.onward.unknown())

    def finish(self, committed_at: float | None) -> None:
        self._finish_inserts()
        lag = None if committed_at is None else max(0.0, round(time.time() - committed_at, 3))
        for unit in self._written.values():
            unit.ledger.count(unit.id, replace(unit.state.counters, lag_seconds=lag))
            self._reporter.applied(unit)

    def _check_dimensions(self) -> None:
        """If a dimension has left the stream within the batch, the lookups have to wait for its new copy."""
        units = {self._units[step.unit] for step in self._waiting}
        fillers = {filler for unit in units for filler in self._dimensions.fillers(unit)}
        if left := [f for f in fillers if f.state.phase is Phase.COPYING and not f.state.checkpoint]:
            raise SpoiledBatchError(
                CopyAgain(f.handle, f.state.setback.reason or "a column had to be widened") for f in left
            )

    def _streaming(self, id: str) -> Unit | None:
        unit = self._units.get(id)
        return unit if unit and unit.state.checkpoint else None

    def _attempt(self, unit: Unit, step: Step) -> None:
        with _blaming(unit):
            try:
                self._apply(unit, step)
            except NotFlagsError as error:
                self._widen(unit, error.names)
                self._apply_all([step])

    def _apply(self, unit: Unit, step: Step) -> None:
        match step:
            case RowChanges() | Edit() | SchemaChanged() if unit.feed.settings.inserts:
                self._insert(unit, step)
            case Emptied() if unit.feed.settings.inserts:
                self._apply(unit, CopyAgain(unit.handle, "the source table was truncated", by_ddl=True))
            case RowChanges():
                self._write(unit, step)
            case Edit():
                self._edit(unit, step)
            case SchemaChanged():
                self._change_schema(unit, step)
            case Emptied() if forbids_changes(unit):
                self._setbacks.stop(unit, "the source table was truncated")
            case Emptied() if _destination(unit).keeps_rows:
                pass
            case Emptied():
                if not _destination(unit).schema.key:
                    unit.ledger.doubt(unit.id)
                self._count(unit, unit.ledger.target.clear(_destination(unit)), 0)
                self._reporter.happened(unit, "The source table was truncated.")
            case Dropped() if unit.feed.table not in self._source.listing().tables:
                self._setbacks.dropped(unit)
            case Dropped():
                self._apply(
                    unit, CopyAgain(unit.handle, "the source table was dropped and made anew", by_ddl=True)
                )
            case CopyAgain() if forbids_changes(unit):
                self._setbacks.stop(unit, step.reason)
            case CopyAgain():
                self._setbacks.copy_again(unit, step.reason, step.remedy)

    def _write(self, unit: Unit, step: RowChanges) -> None:
        into, schema = _destination(unit), unit.state.source_schema
        assert schema is not None
        _verify_exact(unit)
        source_key, key = schema.table.key, into.schema.key[len(into.scope) :]
        if not key or key != source_key:
            unit.ledger.doubt(unit.id)
        rows, after = without_ignored(into, step.rows, step.after, source_key)
        if not len(rows):
            return
        rows = shaped_rows(unit.feed, into, rows)
        if source_key and key != source_key:
            changes = rekeyed_changes(rows, after, source_key, into)
        else:
            changes = net_changes(rows, after, key, into)
        if unit.feed.settings.key and not into.staged and not into.keeps_rows and changes.fresh.true_count:
            fresh = changes.rows.table.select(into.schema.key).filter(changes.fresh)
            if (claimed := unit.shared_target.fetch(into, fresh, into.schema.key)).num_rows:
                raise not_unique(into, claimed)
        if len(changes.rows):
            self._count(
                unit, unit.ledger.target.write(into, changes), len(changes.rows), step.rows.zero_dates
            )

    def _insert(self, unit: Unit, step: RowChanges | Edit | SchemaChanged) -> None:
        self._finish_insert(unit)
        state, shares_keys = unit.state, self._inserters[unit.feed.label] > 1
        if unit.handle not in self._withdrawals:
            self._withdrawals[unit.handle] = Withdrawal(unit, Inserting(unit.feed, state).into)
        inserting = self._unfinished[unit.handle] = Inserting(
            unit.feed,
            state,
            shares_keys=shares_keys,
            withdrawal=self._withdrawals[unit.handle],
            readers=self._dimensions.readers(unit),
        )
        assert state.source_schema is not None
        unit.ledger.doubt(unit.id)
        if isinstance(step, RowChanges):
            _verify_exact(unit)
            self._count(
                unit, inserting.write(unit.shared_target, step), step.after.true_count, step.rows.zero_dates
            )
        elif isinstance(step, Edit):
            self._count(unit, inserting.edit(unit.shared_target, step), 0)
            self._apply_all(step.onward.unknown() if step.onward else [])
        elif (
            touches(old := state.source_schema.table, step, inserting.reads)
            or old.lookups != step.schema.table.lookups
            or state.from_log
        ):
            self._apply(
                unit, CopyAgain(unit.handle, "a column that its query reads has changed", by_ddl=True)
            )
        else:
            unit.update(source_schema=step.schema)

    def _finish_inserts(self) -> None:
        for handle in list(self._unfinished):
            self._finish_insert(self._units[handle])
        for withdrawal in self._withdrawals.values():
            while withdrawal.displaced:
                self._restore(*withdrawal.displaced.pop())

    def _restore(self, unit: Unit, keys: pa.Table) -> None:
        """Another INSERT has given up rows whose columns both fill, so they may hold its values."""
        if unit.handle in self._upserted:
            keys = keys.filter(pc.is_null(positions_in(keys, pa.concat_tables(self._upserted[unit.handle]))))
        state, feed = unit.state, unit.feed
        if not (
            len(keys)
            and unit.handle in self._units
            and state.phase is Phase.FOLLOWING
            and state.source_schema
        ):
            return
        with _blaming(unit), closing(self._source.reader()) as reader:
            if isinstance(reader, Rereader):
                read, stamp = partial(reader.lookup, feed.table, state.source_schema), int(time.time())
                Inserting(feed, state, readers=self._dimensions.readers(unit)).restore(
                    unit.shared_target, keys, lambda keys: (stamped(feed, stamp, rows) for rows in read(keys))
                )

    def _finish_insert(self, unit: Unit) -> None:
        if inserting := self._unfinished.pop(unit.handle, None):
            if (keys := inserting.unfinished_keys) is not None:
                self._upserted.setdefault(unit.handle, []).append(keys)
            with _blaming(unit):
                self._count(unit, inserting.finish(unit.shared_target), 0)

    def _edit(self, unit: Unit, edit: Edit) -> None:
        into, copy, target = _destination(unit), unit.state.copy, unit.ledger.target
        fuzzy = copy is not None and not copy.exact
        if fuzzy and not edit.repeatable:
            reason = "rows moved during the copy in a way that the binlog does not spell out"
            raise SpoiledBatchError([CopyAgain(unit.handle, reason)], needs_snapshot=True)
        if into.keeps_rows if edit.assign is None else into.mutation is Mutation.IGNORE:
            self._apply_all(edit.onward.unknown() if edit.onward else [])
            return
        if edit.assign is not None and not _computed_from(unit, into).isdisjoint(
            edit.assign.table.column_names
        ):
            raise TableError(
                "a change was logged without the rest of its row, which the computed columns need"
            )
        for id in {
            edit.unit,
            *(step.unit for step in (edit.onward.unknown() if edit.onward and not target.atomic else ())),
        }:
            self._units[id].ledger.doubt(self._units[id].id)
        if edit.respell:
            spellings = target.spellings(into, edit.match, MOST_SPELLINGS)
            if spellings is None:
                raise TableError("a foreign key action on text could not be narrowed down to its rows")
            edit = replace(edit.respell(spellings), time=edit.time)
            if not edit.match.num_rows and not fuzzy:
                return
        # A copy that was read over time may already lack the rows that this edit set off others for.
        onward = None if fuzzy else edit.onward
        match = scoped(into, shaped_values(unit.feed, into, edit.match))
        assign = shaped_assignment(unit.feed, into, edit.assign, edit.time) if edit.assign else None
        written = target.edit(into, match, assign, onward.columns if onward else ())
        self._count(unit, written, match.num_rows)
        if onward:
            self._apply_all([at_time(step, edit.time) for step in onward.steps(written.old, written.new)])
        elif edit.onward:
            lost = [step for step in edit.onward.unknown() if isinstance(step, CopyAgain)]
            reason = "a chain of foreign key actions ran through it during the copy"
            raise SpoiledBatchError([*lost, CopyAgain(unit.handle, reason)], needs_snapshot=True)

    def _change_schema(self, unit: Unit, change: SchemaChanged) -> None:
        state = unit.state
        assert state.source_schema is not None
        old, new = state.source_schema.table, change.schema.table
        changes = ", ".join(differences(old, new, change.renames, change.dropped))
        shaped_old, shaped_new = (shaped_schema(unit.feed, schema) for schema in (old, new))
        if forbids_changes(unit) and differences(shaped_old, shaped_new, change.renames, change.dropped):
            self._setbacks.stop(unit, changes or "the type of a column changed")
        elif touches(old, change, _computed_from(unit, _destination(unit))):
            self._setbacks.copy_again(unit, "a column that its computed columns read has changed")
        elif state.phase is Phase.FOLLOWING:
            layout = unit.table.layout
            evolve(unit, change)
            self._reporter.aliased(unit, layout)
            if changes:
                self._reporter.happened(unit, f"At the source, {changes}.")
        elif (
            changes
            or state.from_log
            or any(column.flag_like != old.column(column.name).flag_like for column in new.columns)
        ):
            self._setbacks.copy_again(unit, f"{changes or 'its columns changed'} during the copy")
        else:
            unit.update(source_schema=change.schema)

    def _widen(self, unit: Unit, names: tuple[str, ...]) -> None:
        state = unit.state
        assert state.source_schema is not None
        if state.phase is Phase.FOLLOWING and not unit.feed.query:
            evolve(unit, SchemaChanged(unit.id, state.source_schema), names)
            self._reporter.happened(
                unit, f"Now an integer, having a value other than 0 and 1: {', '.join(names)}."
            )
        else:
            unit.update(widened=(*state.widened, *names))
            self._setbacks.restart(unit)

    def _count(self, unit: Unit, written: Written, changes: int, zero_dates: int = 0) -> None:
        if unit.state.phase is Phase.FOLLOWING:
            old = unit.state.counters
            counters = replace(
                old,
                rows=old.rows + written.rows,
                changes=old.changes + changes,
                altered_values=old.altered_values + written.altered_values,
                zero_dates=old.zero_dates + zero_dates,
            )
            unit.ledger.count(unit.id, counters)
            self._written[unit.handle] = unit


@contextmanager
def _blaming(unit: Unit) -> Iterator[None]:
    try:
        with blaming_table():
            yield
    except TableError as error:
        raise SpoiledBatchError([CopyAgain(unit.handle, error.cause, error.remedy)]) from error
    except BusyError as error:
        raise LockedOutError(unit, error) from error


def _destination(unit: Unit) -> Destination:
    state, layout = unit.state, unit.table.layout
    if state.phase is Phase.FOLLOWING and layout is not None:
        return table_destination(unit.feed, state, layout)
    return stage_destination(unit.feed, state)


def _verify_exact(unit: Unit) -> None:
    copy, schema = unit.state.copy, unit.state.source_schema
    if copy and schema and not schema.table.key and not copy.exact:
        reason = "it has no key and no transactions, and was written while it was read"
        raise SpoiledBatchError([CopyAgain(unit.handle, reason, "Give it a primary key.")])


def _computed_from(unit: Unit, into: Destination) -> frozenset[str]:
    return computing(unit.feed, into.schema).inputs if unit.feed.query else frozenset()
