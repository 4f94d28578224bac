"""A worker's copy of one target's state, which changes together with the stored one or not at all."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from sync_project.engine.aliases import with_aliases
from sync_project.model.errors import TargetUnavailableError
from sync_project.model.plan import Feed
from sync_project.model.schema import TableName
from sync_project.model.state import Counters, TableState, UnitState
from sync_project.model.target import SharedTarget, Target


class Ledger:
    """`states` has every unit of the tables under our lease, those that the script no longer names included."""

    def __init__(self, target: Target) -> None:
        self.target = with_aliases(target)
        self.known = target.state.known_units()
        self.tables: dict[TableName, TableState] = {}
        self.states: dict[str, UnitState] = {}
        self.positions: dict[str, str] = {}
        self._stored_positions: dict[str, str] = {}
        self.in_doubt: set[str] = set()  # left so by a failure
        self._doubted: set[str] = set()
        self.planned: dict[str, Unit] = {}
        self._ids_by_table: dict[TableName, list[str]] = defaultdict(list)
        self._undo: list[tuple[MutableMapping[Any, Any], Any, Any]] | None = None
        self._after_commit: list[Callable[[], None]] = []
        self._changed_units: set[str] = set()
        self._changed_counters: set[str] = set()
        self._changed_tables: set[TableName] = set()
        self._removed_from: set[TableName] = set()
        self._unsaved_positions: set[str] = set()
        self.has_unpruned = False  # history and unused checkpoints come only with a change to a unit

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        """Take tables under the lease and load their state. Returns those that other workers have."""
        wanted = set(tables) - set(self.tables)
        if not wanted:
            return {}
        taken = self.target.lease.claim(wanted)
        ours = wanted - set(taken)
        stored = self.target.state.load(ours)
        self.tables.update({name: stored.tables.get(name, TableState(name)) for name in ours})
        self.positions = stored.checkpoints | self.positions
        self._stored_positions = stored.checkpoints | self._stored_positions
        self.in_doubt |= stored.in_doubt
        for state in stored.units.values():
            if state.checkpoint and state.checkpoint not in self.positions:
                state = replace(state, checkpoint=None)
                self.in_doubt.add(state.id)
            self.states[state.id] = state
            self.known[state.id] = state.table
            self._ids_by_table[state.target_table].append(state.id)
        return taken

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._undo is not None:
            yield
            return
        self._undo = []
        try:
            with self.target.transaction():
                self.check_stored()
                yield
                resolved = self._save()
            self._stored_positions |= {
                id: self.positions[id] for id in self._unsaved_positions & self.positions.keys()
            }
            self._unsaved_positions.clear()
            self.in_doubt -= resolved
        except BaseException:
            self.in_doubt |= self._doubted
            for mapping, key, value in reversed(self._undo):
                if value is None:
                    mapping.pop(key, None)
                else:
                    mapping[key] = value
            raise
        finally:
            self._undo, callbacks, self._after_commit = None, self._after_commit, []
            self._changed_units, self._changed_counters, self._changed_tables = set(), set(), set()
            self._doubted, self._removed_from = set(), set()
        for callback in callbacks:
            callback()

    def check_stored(self) -> None:
        """A target that was restored from a backup lacks rows that the checkpoints in memory have passed."""
        used = {state.checkpoint for id in self.planned if (state := self.states.get(id))}
        expected = {id: position for id, position in self._stored_positions.items() if id in used}
        if expected and self.target.state.positions(expected) != expected:
            raise TargetUnavailableError("The target's checkpoint has gone back, as after a restore.")

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._after_commit.append(callback)

    def doubt(self, *ids: str) -> None:
        """Before a change to these units' rows or columns that could not safely be made twice."""
        if not self.target.atomic and (new := set(ids) - self._doubted):
            self._doubted |= new
            self.target.state.set_doubt(new, True)

    def siblings(self, state: UnitState) -> list[UnitState]:
        """The other units of its target table."""
        states = self.states
        return [
            states[id] for id in self._ids_by_table[state.target_table] if id != state.id and id in states
        ]

    def put(self, state: UnitState) -> None:
        if state.id not in self.states and state.id not in self._ids_by_table[state.target_table]:
            self._ids_by_table[state.target_table].append(state.id)
            self.known[state.id] = state.table
        self._set(self.states, state.id, state)
        self._changed_units.add(state.id)

    def count(self, id: str, counters: Counters) -> None:
        self._set(self.states, id, replace(self.states[id], counters=counters))
        self._changed_counters.add(id)

    def remove(self, id: str) -> None:
        self._set(self.states, id, self.states[id])
        self._removed_from.add(self.states.pop(id).target_table)
        self._changed_units.add(id)

    def put_table(self, table: TableState) -> None:
        if table != self.tables[table.name]:
            self._set(self.tables, table.name, table)
            self._changed_tables.add(table.name)

    def put_table_now(self, table: TableState) -> None:
        """On a target that is not atomic: this stays, whatever becomes of the transaction."""
        self.target.state.save_tables([table])
        self.tables[table.name] = table

    def reserve(self, table: TableName, columns: Collection[str]) -> None:
        """Before columns are added on a target that is not atomic. This too stays."""

        def with_reserved(state: TableState) -> TableState:
            return replace(state, reserved=tuple(sorted({*state.reserved, *columns})))

        if not self.target.atomic and columns:
            self.put_table_now(with_reserved(self.tables[table]))
            self._undo = self._undo and [
                (mapping, key, with_reserved(value) if mapping is self.tables and key == table else value)
                for mapping, key, value in self._undo
            ]

    def new_checkpoint(self, position: str) -> str:
        checkpoint = secrets.token_hex(8)
        self.advance(checkpoint, position)
        return checkpoint

    def advance(self, checkpoint: str, position: str) -> None:
        """Outside a transaction, only for a stretch of log that held nothing for the checkpoint's units."""
        if self.positions.get(checkpoint) != position:
            self._set(self.positions, checkpoint, position)
            self._unsaved_positions.add(checkpoint)

    def share(self, ids: Collection[str], checkpoint: str) -> None:
        for id in ids:
            self._set(self.states, id, replace(self.states[id], checkpoint=checkpoint))
        self.target.state.save_checkpoints({checkpoint: self.positions[checkpoint]})
        self.target.state.move_units(ids, checkpoint)

    def save_positions(self) -> None:
        if self._unsaved_positions:
            with self.transaction():
                pass
        else:
            self.check_stored()

    def prune(self) -> None:
        """Outside a transaction."""
        unused = self.positions.keys() - {state.checkpoint for state in self.states.values()}
        self.target.state.prune(unused)
        for checkpoint in unused:
            del self.positions[checkpoint]
            self._stored_positions.pop(checkpoint, None)
        self.has_unpruned = False

    def _set(self, mapping: MutableMapping[Any, Any], key: Any, value: Any) -> None:
        if self._undo is not None:
            self._undo.append((mapping, key, mapping.get(key)))
        mapping[key] = value

    def _forget_empty_homes(self) -> None:
        """Each edit of an INSERT's query leaves one."""
        if empty := [n for n in self._removed_from if self.states.keys().isdisjoint(self._ids_by_table[n])]:
            self.target.state.forget_tables(empty, [])
            for name in empty:
                self._set(self.tables, name, self.tables[name])
                del self.tables[name]

    def _save(self) -> set[str]:
        """Returns the units that are no longer in doubt. The order matters where the target is not atomic."""
        store, states = self.target.state, self.states
        if tables := [self.tables[name] for name in self._changed_tables]:
            store.save_tables(tables)
        if units := [states[id] for id in self._changed_units if id in states]:
            store.save_units(units)
        if removed := self._changed_units - states.keys():  # only now: another may have inherited its keys
            store.delete_units(removed)
            self._forget_empty_homes()
        self.has_unpruned |= bool(self._changed_units)
        if counters := {id: states[id].counters for id in self._changed_counters - self._changed_units}:
            store.save_counters(counters)
        if positions := {id: self.positions[id] for id in self._unsaved_positions if id in self.positions}:
            store.save_checkpoints(positions)
        # An earlier doubt ends once the unit has left the stream, since only a new copy brings it back.
        touched = self._doubted | (self.in_doubt & self._changed_units)
        streaming = {id for id in touched if id in states and (states[id].checkpoint or states[id].copy)}
        resolved = touched - (self.in_doubt & streaming)
        if resolved and not self.target.atomic:
            store.set_doubt(resolved, False)
        return resolved


@dataclass(frozen=True, eq=False)
class Unit:
    """A feed that this worker writes."""

    id: str
    feed: Feed
    ledger: Ledger

    @cached_property
    def handle(self) -> str:
        """Unlike `id`, it differs between target databases."""
        return f"{self.feed.target.key} {self.id}"

    @property
    def state(self) -> UnitState:
        return self.ledger.states[self.id]

    @property
    def table(self) -> TableState:
        return self.ledger.tables[self.state.target_table]

    @property
    def position(self) -> str | None:
        checkpoint = self.state.checkpoint
        return self.ledger.positions[checkpoint] if checkpoint else None

    @property
    def shared_target(self) -> SharedTarget:
        """The planner lets only such targets have the feeds that need this."""
        return cast(SharedTarget, self.ledger.target)

    def update(self, **changes: Any) -> None:
        self.ledger.put(replace(self.state, **changes))
