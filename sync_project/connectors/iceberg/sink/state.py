"""All that syncs remember of one namespace, in the table `_sync.<namespace>`.

A commit to it fails if another came first. That is all that it needs of a catalog, and every catalog has it.
"""

import json
import random
import re
import threading
import time
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyiceberg.exceptions import CommitFailedException, TableAlreadyExistsError
from pyiceberg.io import FileIO, load_file_io
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.types import NestedField, StringType

from sync_project.connectors.iceberg.client import Client
from sync_project.connectors.iceberg.files import FileSet, delete_files
from sync_project.connectors.iceberg.options import STATE_NAMESPACE
from sync_project.connectors.iceberg.sink import commits
from sync_project.interfaces.records import FORMAT_VERSION
from sync_project.model.errors import BusyError, SyncError
from sync_project.model.schema import TableName

Records = dict[str, Any]  # by their keys. A record is replaced, never changed
Edit = Callable[["State"], object]

_SCHEMA = Schema(NestedField(1, "kind", StringType()), NestedField(2, "records", StringType()))
_FORMAT = "sync.format"
_PROPERTIES = {
    _FORMAT: str(FORMAT_VERSION),
    commits.MAX_AGE: "0",
    commits.MIN_SNAPSHOTS: "4",
    "write.metadata.previous-versions-max": "4",
}
_ATTEMPTS = 20


class State(dict[str, Records]):
    """By kind."""

    def __missing__(self, kind: str) -> Records:
        return self.setdefault(kind, {})

    def copy(self) -> "State":
        return State({kind: dict(records) for kind, records in list(self.items())})


class StateTable:
    """A sink and its forks share one."""

    def __init__(self, client: Client, database: str) -> None:
        self.client, self._name = client, TableName(STATE_NAMESPACE, database)
        self._lock = threading.RLock()
        self._table: Table | None = None
        self._files: FileSet | None = None
        self._state = State()

    def read(self) -> State:
        """The newest. The caller must not change it."""
        with self._lock, self.client.translating():
            for _ in range(3):
                try:
                    return self._refresh()
                except FileNotFoundError:  # newer commits have deleted the one that was being read
                    continue
            return self._refresh()

    def change(self, edit: Edit) -> None:
        """Applies `edit` to the newest state, and again if another process commits first."""
        with self._lock, self.client.translating():
            for attempt in range(_ATTEMPTS):
                state = self.read().copy()
                edit(state)
                if _filled(state) == _filled(self._state) or self._commit(state):
                    return
                time.sleep(random.random() * 0.02 * (attempt + 1))
        raise BusyError(f"Other workers keep writing {self._name}.")

    def place_for(self, name: TableName) -> tuple[FileIO, str]:
        """Where the catalog would put a new table."""
        self.client.create_namespace(name.namespace)
        folder = re.sub(r"[^\w-]", "_", name.name)  # catalogs put a name into the path as it is
        folder += f"_{zlib.crc32(name.name.encode()):08x}" * (folder != name.name)
        staged = self.client.catalog.create_table_transaction((name.namespace, folder), _SCHEMA)
        location = staged.table_metadata.location.rstrip("/")
        return self.io_for(location), location

    def io_for(self, location: str) -> FileIO:
        return self._table.io if self._table else load_file_io(self.client.catalog.properties, location)

    def _refresh(self) -> State:
        table = self.client.load(self._name)
        if table is None:
            self._files, self._state = None, State()
        elif not self._table or table.metadata_location != self._table.metadata_location:
            if table.properties.get(_FORMAT) != str(FORMAT_VERSION):
                raise SyncError(
                    f"This release cannot read the state in {self._name}.", "Upgrade sync-project."
                )
            files = commits.files_of(table)
            rows = [row for file in files.files.values() for row in files.read(file).to_pylist()]
            self._files, self._state = files, State({row["kind"]: json.loads(row["records"]) for row in rows})
        self._table = table
        return self._state

    def _commit(self, state: State) -> bool:
        files = self._files or FileSet(
            *self.place_for(self._name), _SCHEMA, PartitionSpec(), [], _PROPERTIES, 2
        )
        files = files.copy()
        files.files, files.written = {}, []
        texts = {kind: json.dumps(records) for kind, records in _filled(state).items()}
        files.add(pa.table({"kind": list(texts), "records": list(texts.values())}))
        try:
            self._table = commits.commit(self.client, self._name, self._table, files, {})
        except (CommitFailedException, TableAlreadyExistsError):
            delete_files(files.io, files.written)
            return False
        self._files, self._state = files, state
        return True


def _filled(state: State) -> dict[str, Records]:
    return {kind: records for kind, records in list(state.items()) if records}
