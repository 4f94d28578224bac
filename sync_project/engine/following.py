"""Moves units along one source's log, and publishes copies once they are in step with the rest."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from sync_project.engine.applier import Applier, LockedOutError, SpoiledBatchError
from sync_project.engine.ledger import Ledger, Unit
from sync_project.engine.log_reader import LogReader
from sync_project.engine.publishing import publish
from sync_project.engine.reporting import Reporter
from sync_project.engine.setbacks import Setbacks
from sync_project.engine.shaping import wants_stamps
from sync_project.engine.verifying.mending import recount
from sync_project.model.changes import Batch, Position, RowChanges
from sync_project.model.echoes import Echo
from sync_project.model.errors import BusyError, TableError, blaming_table
from sync_project.model.reports import Phase
from sync_project.model.source import Cursor, Source
from sync_project.model.target import RejectedWriteError

_PUBLISHED_AT_ONCE = 100  # a transaction can hold only so many locks
_HURRIED_SECONDS = 0.01
_LOCK_PAUSE_SECONDS = 1
_LOCK_PATIENCE_SECONDS = 120


class Following:
    def __init__(
        self, sync: str, source: Source, setbacks: Setbacks, reporter: Reporter, wake: Callable[[], None]
    ) -> None:
        self._sync, self._source, self._setbacks, self._reporter, self._wake = (
            sync,
            source,
            setbacks,
            reporter,
            wake,
        )
        self._reader: LogReader | None = None
        self._units: dict[str, Unit] = {}
        self._members: set[tuple[str, str]] = set()
        self._joined_at = 0.0
        self._paused_until = 0.0
        self._locked_out_since: dict[str, float] = {}
        self.hurry = False

    def arrange(self, units: Iterable[Unit], copying_since: float | None) -> None:
        """Have the reader serve the units that follow, and the copies that have all their rows.

        Letting a copy in takes the reader back to where it began. So while other copies run, that is
        done ever less often.
        """
        now = time.monotonic()
        lets_in = copying_since is None or now - self._joined_at > max(2, (now - copying_since) / 4)
        members = {
            (unit.handle, copy.stage if copy else state.generation): unit
            for unit in units
            if (state := unit.state).checkpoint
            and (
                not (copy := state.copy)
                or (copy.end and (lets_in or (unit.handle, copy.stage) in self._members))
            )
        }
        if members.keys() != self._members:
            self.close()
            self._members, self._units = set(members), {unit.handle: unit for unit in members.values()}
            self._joined_at = now
        elif not members:
            self._joined_at = copying_since or 0.0

    @property
    def has_staged(self) -> bool:
        return any(unit.state.copy for unit in self._units.values())

    @property
    def is_reading(self) -> bool:
        return self._reader is not None

    def read(self) -> Batch | None:
        """Apply the next batch, if one is ready. An echo does not count, or a run would never fall idle."""
        if not self._units or time.monotonic() < self._paused_until:
            return None
        if self._reader is None:
            self._reader = self._open()
        batch = self._reader.take(wait=False)
        with self._setting_back():
            batch = batch and self._apply(batch, self._reader)
            return None if isinstance(batch, Echo) and not self.hurry else batch
        return Batch([], None)

    def mend(self, unit: Unit, changes: RowChanges) -> None:
        """Write changes that are not from the log, and that hold as of the unit's checkpoint."""
        applier = Applier({unit.handle: unit}, self._source, self._setbacks, self._reporter)
        with self._setting_back():
            with unit.ledger.transaction():
                applier.apply([changes])
                applier.finish(None)
                count = changes.after.false_count
                self._reporter.happened(
                    unit, f"Rows read again, as a verification found them wrong: {count:,}."
                )
            recount(unit)

    def publish(self) -> bool:
        """True if any unit changed phase."""
        staged = [unit for unit in self._units.values() if unit.state.copy]
        if not staged or time.monotonic() < self._paused_until:
            return False
        load = self._source.load_position
        ready = [u for u in staged if (c := u.state.copy) and c.end and self._position(u).covers(load(c.end))]
        # A table that appeared ahead of the others, or behind them, would show parts of transactions.
        following = {self._position(u) for u in self._units.values() if u.state.phase is Phase.FOLLOWING}
        following = following or {self._position(unit) for unit in ready[:1]}
        ready = [u for u in ready if all(p.covers(q := self._position(u)) and q.covers(p) for p in following)]
        group = [unit for unit in ready if unit.ledger is ready[0].ledger][:_PUBLISHED_AT_ONCE]
        if not group:
            return False
        unit = group[0]
        try:
            with unit.ledger.transaction():
                occupancy = unit.ledger.target.occupancy({unit.feed.target_table for unit in group})
                for unit in group:
                    with blaming_table():
                        publish(unit, occupancy, self._source, self._sync, self._setbacks, self._reporter)
        except TableError as error:
            self._setbacks.park(unit, error)
        except RejectedWriteError as error:
            for blamed in [each for each in group if each.id in error.units] or [unit]:
                self._setbacks.park(blamed, TableError(error.cause, error.remedy))
        except BusyError as error:
            self._wait_for_lock(unit, error)
        return True

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    @contextmanager
    def _setting_back(self) -> Iterator[None]:
        try:
            yield
        except SpoiledBatchError as error:
            self.close()
            for step in error.steps:
                unit = self._units.get(step.unit)
                if unit and unit.state.checkpoint:
                    self._setbacks.copy_again(
                        unit, step.reason, step.remedy, needs_snapshot=error.needs_snapshot
                    )
        except RejectedWriteError as error:
            self.close()
            for unit in self._units.values():
                if unit.id in error.units and unit.state.checkpoint:
                    self._setbacks.copy_again(unit, error.cause, error.remedy)
        except LockedOutError as error:
            self.close()
            self._wait_for_lock(error.unit, error.error)

    def _position(self, unit: Unit) -> Position:
        assert unit.position is not None
        return self._source.load_position(unit.position)

    def _open(self) -> LogReader:
        _separate(self._units.values())
        cursors = [
            Cursor(unit.handle, unit.feed.table, schema, self._position(unit), wants_stamps(unit.feed))
            for unit in self._units.values()
            if (schema := unit.state.source_schema)
        ]
        seconds = min(unit.feed.settings.flush_seconds for unit in self._units.values())
        size = max(unit.feed.settings.pace.batch_bytes for unit in self._units.values())
        return LogReader(
            self._source.stream(cursors),
            lambda: _HURRIED_SECONDS if self.hurry else seconds,
            size,
            self._wake,
        )

    def _apply(self, batch: Batch, reader: LogReader) -> Batch:
        applier = Applier(self._units, self._source, self._setbacks, self._reporter)
        with ExitStack() as transactions:
            opened: set[Ledger] = set()
            while True:
                for ledger in self._ledgers() - opened if batch.steps else ():
                    transactions.enter_context(ledger.transaction())
                    opened.add(ledger)
                applier.apply(batch.steps)
                if batch.position is not None:
                    break
                batch = reader.take(wait=True) or batch
            applier.finish(batch.committed_at)
            checkpoints = self._advance(batch.position)
        for step in batch.steps:
            if (unit := self._units[step.unit]).state.phase is Phase.FOLLOWING:
                self._locked_out_since.pop(unit.handle, None)
        self._share(checkpoints)
        return batch

    def _ledgers(self) -> set[Ledger]:
        return {unit.ledger for unit in self._units.values()}

    def _advance(self, position: Position) -> dict[tuple[Ledger, str], list[str]]:
        """Returns the units of each checkpoint."""
        groups: dict[tuple[Ledger, str], list[str]] = defaultdict(list)
        for unit in self._units.values():
            if checkpoint := unit.state.checkpoint:
                groups[unit.ledger, checkpoint].append(unit.id)
        for ledger, checkpoint in groups:
            old = self._source.load_position(ledger.positions[checkpoint])
            ledger.advance(checkpoint, old.advanced_to(position).dump())
        return groups

    def _share(self, groups: dict[tuple[Ledger, str], list[str]]) -> None:
        """Units that have come into step get one checkpoint, so that a batch writes one row for them all."""
        first: dict[tuple[Ledger, str], str] = {}
        for (ledger, checkpoint), ids in groups.items():
            shared = first.setdefault((ledger, ledger.positions[checkpoint]), checkpoint)
            if shared != checkpoint:
                with ledger.transaction():
                    ledger.share(ids, shared)

    def _wait_for_lock(self, unit: Unit, error: BusyError) -> None:
        now = time.monotonic()
        if unit.handle not in self._locked_out_since:
            self._reporter.observer.notice(f"Waiting for a lock on {unit.feed.target_table}.")
        self._paused_until = now + _LOCK_PAUSE_SECONDS
        if now - self._locked_out_since.setdefault(unit.handle, now) > _LOCK_PATIENCE_SECONDS:
            del self._locked_out_since[unit.handle]
            remedy = f"End the transaction that holds {unit.feed.target_table}."
            self._setbacks.park(unit, TableError(error.cause, remedy))


def _separate(units: Collection[Unit]) -> None:
    """Give units checkpoints that no other unit has, so that they can move without those.

    The others may be copies that still run, or tables that have since moved to another script.
    """
    groups: dict[tuple[Ledger, str], list[str]] = defaultdict(list)
    for unit in units:
        if position := unit.position:
            groups[unit.ledger, position].append(unit.id)
    for (ledger, position), ids in groups.items():
        with ledger.transaction():
            ledger.share(ids, ledger.new_checkpoint(position))
