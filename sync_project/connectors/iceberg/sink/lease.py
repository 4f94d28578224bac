"""One writer. Its token is in the state, and every commit checks it, so no clock decides what is written.

Clocks only decide when a silent worker may be replaced. On its own machine, a lock file tells of its end at once.
"""

import fcntl
import secrets
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from sync_project.connectors.iceberg.sink.records import key_of
from sync_project.connectors.iceberg.sink.session import Session
from sync_project.connectors.iceberg.sink.state import State, StateTable
from sync_project.interfaces.records import TABLES
from sync_project.model.errors import LeaseLostError, SyncError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

LEASES = "leases"
SILENCE_SECONDS = 90
_HEARTBEAT_SECONDS = 20


class StateLease:
    def __init__(self, store: StateTable) -> None:
        self._store, self._id, self._token = store, "", ""
        self._lock: BinaryIO | None = None
        self._released = threading.Event()

    def acquire(self, lease: str, holder: str) -> bool:
        if self.holder(lease):
            return False
        self._id, self._token, self._released = lease, secrets.token_hex(12), threading.Event()
        self._lock = _lock_path(self._token).open("xb")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

        def take(state: State) -> None:
            if not _is_live(former := state[LEASES].get(lease)):
                state[LEASES][lease] = {"token": self._token, "holder": holder, "beat": time.time()}
            self.check(state)
            formers.extend(filter(None, [former]))

        formers: list[Any] = []
        try:
            self._store.change(take)
        except LeaseLostError:
            self.erase()
            return False
        for former in formers:
            with suppress(OSError):
                _lock_path(former["token"]).unlink()
        threading.Thread(target=self._beat, args=[self._released], name="lease", daemon=True).start()
        return True

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        taken: dict[TableName, str] = {}

        def take(state: State) -> None:
            self.check(state)
            taken.clear()
            for table in tables:
                name = {"table_schema": table.namespace, "table_name": table.name}
                record = state[TABLES.name].get(key := key_of(TABLES, name), name)
                owner = record.get("lease", self._id)
                if owner != self._id and _is_live(state[LEASES].get(owner)):
                    taken[table] = state[LEASES][owner]["holder"]
                    continue
                if owner != self._id:  # It may only be slow, and must not write this table again.
                    state[LEASES].pop(owner, None)
                state[TABLES.name][key] = {**record, "lease": self._id}

        self._store.change(take)
        with self._store.client.translating():
            Session(self._store).finish([table for table in tables if table not in taken], self.check)
        return taken

    def holder(self, lease: str) -> Holder | None:
        found = self._store.read()[LEASES].get(lease)
        return (
            Holder(found["holder"], datetime.fromtimestamp(found["beat"], UTC))
            if found and _is_live(found)
            else None
        )

    def check(self, state: State) -> None:
        if state[LEASES].get(self._id, {}).get("token") != self._token:
            raise LeaseLostError("Another worker has taken over.")

    def erase(self) -> None:
        def leave(state: State) -> None:
            with suppress(LeaseLostError):
                self.check(state)
                del state[LEASES][self._id]

        self._released.set()
        lock, self._lock = self._lock, None
        if lock:
            with (
                lock,
                suppress(SyncError, OSError),
            ):  # The file stays to tell of a lease that was not given up.
                self._store.change(leave)
                _lock_path(self._token).unlink()

    def _beat(self, released: threading.Event) -> None:
        def renew(state: State) -> None:
            self.check(state)
            state[LEASES][self._id] = {**state[LEASES][self._id], "beat": time.time()}

        while not released.wait(_HEARTBEAT_SECONDS):
            with suppress(SyncError):  # the worker's next transaction meets the same
                self._store.change(renew)


def _is_live(lease: dict[str, Any] | None) -> bool:
    if lease is None or time.time() - lease["beat"] > SILENCE_SECONDS:
        return False
    with suppress(OSError), _lock_path(lease["token"]).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    return True


def _lock_path(token: str) -> Path:
    return Path(tempfile.gettempdir(), f"sync-project-{token}.lock")
