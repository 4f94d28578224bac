"""Transactions over the state, stages and tables of one namespace."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError
from pyiceberg.table import Table

from sync_project.connectors.iceberg.files import File, FileSet, delete_files
from sync_project.connectors.iceberg.sink import commits
from sync_project.connectors.iceberg.sink.commits import COMMIT
from sync_project.connectors.iceberg.sink.state import Edit, State, StateTable
from sync_project.interfaces.records import CHECKPOINTS, TASKS
from sync_project.model.errors import BusyError, LeaseLostError, TableError
from sync_project.model.schema import TableName

STAGES, PENDING = "stages", "pending"
OVERTAKEN = "overtaken"  # tasks whose change could not be made, since others had rewritten the table
Place = TableName | str  # a table, or the name of a stage


@dataclass
class _Transaction:
    state: State
    edits: list[Edit] = field(default_factory=list)
    before: dict[Place, FileSet | None] = field(default_factory=dict)
    after: dict[Place, FileSet | None] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)


class Session:
    """For one thread."""

    def __init__(self, store: StateTable) -> None:
        self.store, self.client = store, store.client
        self._open: _Transaction | None = None
        self._loaded: dict[TableName, tuple[str, FileSet]] = {}

    @property
    def state(self) -> State:
        return self._open.state if self._open else self.store.read()

    def edit(self, edit: Edit) -> None:
        if self._open:
            edit(self._open.state)
            self._open.edits.append(edit)
        else:
            self.store.change(edit)

    def files(self, place: Place) -> FileSet | None:
        """In a transaction, the caller may change what it gets."""
        if not (opened := self._open):
            return self._load(place)
        if place not in opened.after:
            found = opened.before[place] = self._load(place)
            opened.after[place] = found and found.copy()
        if files := opened.after[place]:
            files.written = opened.written
        return files

    def put(self, place: Place, files: FileSet | None) -> None:
        assert self._open
        self.files(place)
        self._open.after[place] = files
        if files:
            files.written = self._open.written

    @contextmanager
    def transaction(self, check: Callable[[State], None]) -> Iterator[None]:
        """Joins the open one. `check` sees the very state that the commit replaces."""
        if self._open:
            yield
            return
        check(state := self.store.read())
        self._open = opened = _Transaction(state.copy())
        try:
            yield
        except BaseException:
            self._delete(opened, set(opened.written))
            raise
        finally:
            self._open = None
        with self.client.translating():
            self._commit(opened, check)

    def finish(self, names: list[TableName], check: Callable[[State], None]) -> None:
        """Makes the pending changes of these tables. It does no harm when repeated, even by a stale worker."""
        pending = self.store.read()[PENDING]
        changes = [(name, change) for name in names if (change := pending.get(_key(name)))]
        outcomes = [(name, change, self._make(name, change)) for name, change in changes]

        def forget(state: State) -> None:
            check(state)
            for name, change, made in outcomes:
                if state[PENDING].get(_key(name)) == change:
                    del state[PENDING][_key(name)]
                    state[OVERTAKEN] |= dict.fromkeys([] if made else change["tasks"], True)

        if outcomes:
            self.store.change(forget)
        for name in (
            name for name, _, made in outcomes if not made
        ):  # the worker starts over, and finds the mark
            raise LeaseLostError(f"Another engine changed {name} while a change was being written.")

    def _commit(self, opened: _Transaction, check: Callable[[State], None]) -> None:
        changed = {
            place: files for place, files in opened.after.items() if _differ(opened.before[place], files)
        }
        tables = {p: _pending(opened, p) for p in changed if isinstance(p, TableName)}
        stages = {
            p: commits.difference(opened.before[p], f) if f else None
            for p, f in changed.items()
            if isinstance(p, str)
        }

        def apply(state: State) -> None:
            check(state)
            for edit in opened.edits:
                edit(state)
            for stage, change in stages.items():
                _change_stage(state, stage, change)
            for name, change in tables.items():
                if state[PENDING].setdefault(_key(name), change) is not change:
                    raise LeaseLostError(f"An earlier change of {name} has yet to be made.")

        try:
            self.store.change(apply)
        except (LeaseLostError, BusyError):  # After any other error the commit may have been made.
            self._delete(opened, set(opened.written))
            raise
        staged = {path for p, f in opened.before.items() if f and isinstance(p, str) for path in f.files}
        listed = {path for files in opened.after.values() if files for path in files.files}
        self._delete(opened, (staged | set(opened.written)) - listed)
        if tables:
            try:
                self.finish(list(tables), check)
            except (BusyError, TableError) as error:  # The transaction counts, so it must not be tried again.
                raise LeaseLostError(error.cause) from None

    def _make(self, name: TableName, change: dict[str, Any]) -> bool:
        for _ in range(5):
            table = self.client.load(name, drops_lost=True)
            if _last_commit(table) == change["id"] or not (table or change["shape"]):
                return True
            if _last_commit(table) != change["after"]:
                return False
            if table and not change["shape"]:
                paths = commits.all_paths(table)
                self.client.catalog.drop_table(table.name())
                delete_files(table.io, paths)
                return True
            old = self._files_of(name, table) if table else None
            if (old and old.fault) or not (files := self._changed(old, change)):
                return False  # The task's next step meets a fault, and tells the user.
            try:
                done = commits.commit(self.client, name, table, files, {"sync.position": change["position"]})
            except (CommitFailedException, TableAlreadyExistsError):
                continue
            self._loaded[name] = done.metadata_location, commits.files_of(done)
            return True
        raise BusyError(f"Others keep writing {name}.")

    def _changed(self, old: FileSet | None, change: dict[str, Any]) -> FileSet | None:
        """None if others have changed the table's columns or the same files."""
        files = dict(old.files) if old else {}
        if not all(files.pop(path, None) for path in change["removed"]):
            return None
        if old and old.schema.model_dump_json() != change["old_schema"]:
            return None
        io = old.io if old else self.store.io_for(change["shape"]["location"])
        new = commits.from_shape(
            io, change["shape"], [*files.values(), *(File(**f) for f in change["added"])]
        )
        new.properties = (old.properties if old else {}) | change["properties"] | {COMMIT: change["id"]}
        return new

    def _load(self, place: Place) -> FileSet | None:
        if isinstance(place, str):
            state = self.state
            shape, files = state[STAGES].get(place), state.get(f"files of {place}", {}).values()
            if shape is None:
                return None
            return commits.from_shape(self.store.io_for(shape["location"]), shape, [File(**f) for f in files])
        change, table = self.state[PENDING].get(_key(place)), self.client.load(place)
        found = self._files_of(place, table) if table else None
        if change and _last_commit(table) == change["after"]:
            return (self._changed(found, change) or found) if change["shape"] else None
        return found

    def _files_of(self, name: TableName, table: Table) -> FileSet:
        if self._loaded.get(name, ("",))[0] != table.metadata_location:
            self._loaded[name] = table.metadata_location, commits.files_of(table)
        return self._loaded[name][1]

    def _delete(self, opened: _Transaction, paths: set[str]) -> None:
        if files := next(filter(None, [*opened.before.values(), *opened.after.values()]), None):
            delete_files(files.io, paths)


def _differ(old: FileSet | None, new: FileSet | None) -> bool:
    if old is None or new is None:
        return old is not new
    return old.files.keys() != new.files.keys() or commits.shape_of(old) != commits.shape_of(new)


def _pending(opened: _Transaction, name: TableName) -> dict[str, Any]:
    old, new, units = opened.before[name], opened.after[name], opened.state[TASKS.name].values()
    tasks = {u["id"]: u["checkpoint"] for u in units if TableName(u["table_schema"], u["table_name"]) == name}
    used = set(tasks.values())
    positions = [each["position"] for each in opened.state[CHECKPOINTS.name].values() if each["id"] in used]
    return {
        **(commits.difference(old, new) if new else {"shape": None}),
        "properties": new and dict(new.properties.items() - (old.properties.items() if old else ())),
        "id": secrets.token_hex(8),
        "after": old and old.properties.get(COMMIT, ""),
        "old_schema": old and old.schema.model_dump_json(),
        "tasks": sorted(tasks),
        "position": json.dumps(positions),
    }


def _change_stage(state: State, stage: str, change: dict[str, Any] | None) -> None:
    """File by file, since several threads fill one stage."""
    files = state.pop(f"files of {stage}", {})
    if change is None:
        state[STAGES].pop(stage, None)
        return
    state[STAGES][stage] = change["shape"]
    kept = {path: file for path, file in files.items() if path not in change["removed"]}
    state[f"files of {stage}"] = kept | {file["path"]: file for file in change["added"]}


def _last_commit(table: Table | None) -> str | None:
    return table.properties.get(COMMIT, "") if table else None


def _key(name: TableName) -> str:
    return json.dumps([name.namespace, name.name])
