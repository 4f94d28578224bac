"""One writer: a lock on a small file beside the database, which the system frees when its process ends."""

import fcntl
import os
from collections.abc import Collection
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import BinaryIO

from sync_project.connectors.duckdb.client import Session
from sync_project.connectors.duckdb.sink.records import DuckDbRecords
from sync_project.interfaces.records import TABLES
from sync_project.model.errors import LeaseLostError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

_WORKERS_PATIENCE_SECONDS = 5  # then the run says what it waits for, and tries again


class FileLease:
    def __init__(self, session: Session, records: DuckDbRecords) -> None:
        self._session, self._records = session, records
        self._id = ""
        self._lock: BinaryIO | None = None

    @property
    def is_held(self) -> bool:
        return self._lock is not None

    def acquire(self, lease: str, holder: str) -> bool:
        self._session.patience = _WORKERS_PATIENCE_SECONDS
        self._records.install()
        with self._session.translating(), ExitStack() as stack:
            lock = stack.enter_context(open(self._path(lease), "ab", buffering=0))
            if not (_try_lock(lock, fcntl.LOCK_EX) and _is_in_place(lock)):
                return False
            lock.truncate(0)
            lock.write(holder.encode())
            stack.pop_all()
        self._id, self._lock = lease, lock
        self._session.file.limit_memory(self)
        return True

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        with self._session.file.setup_lock, self._session.transaction(self.check):
            found = self._records.read(TABLES, ["lease", *TABLES.key])
            owners = {TableName(*name): lease for lease, *name in found}
            others = [table for table in tables if owners.get(table) != self._id]
            holders = {lease: self.holder(lease) for lease in {owners.get(t) for t in others} if lease}
            taken = {table: live.name for table in others if (live := holders.get(owners.get(table)))}
            claims = {
                table: {"table_schema": table.namespace, "table_name": table.name, "lease": self._id}
                for table in others
                if table not in taken
            }
            self._records.write(TABLES, [claims[table] for table in claims if table in owners])
            self._records.write(TABLES, [{**claims[t], "state": None} for t in claims if t not in owners])
        return taken

    def holder(self, lease: str) -> Holder | None:
        with self._session.translating(), suppress(FileNotFoundError), open(self._path(lease), "rb") as lock:
            if not _try_lock(lock, fcntl.LOCK_SH):
                return Holder(lock.read().decode(errors="replace") or "a worker", datetime.now(UTC))
        return None

    def check(self) -> None:
        """Once someone has deleted the lock file, another worker can make its own."""
        if not (self._lock and _is_in_place(self._lock)):
            raise LeaseLostError(f"This worker no longer has its lock beside {self._session.place}.")

    def erase(self) -> None:
        lock, self._lock = self._lock, None
        self._session.file.lift_limit(self)
        if lock:
            with lock, suppress(OSError):
                if _is_in_place(lock):
                    os.unlink(lock.name)

    def _path(self, lease: str) -> str:
        return f"{self._session.file.path}.{lease}.lock"


def _try_lock(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_in_place(file: BinaryIO) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except (FileNotFoundError, ValueError):  # another thread may have closed it
        return False
