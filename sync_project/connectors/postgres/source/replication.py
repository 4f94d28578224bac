"""The streaming replication protocol, which psycopg leaves to its libpq layer."""

import os
import selectors
import struct
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import ExecStatus

from sync_project.connectors.common import watchdog
from sync_project.connectors.postgres.client import APPLICATION, RefusedError
from sync_project.connectors.postgres.names import literal
from sync_project.connectors.postgres.psycopg_internals import error_of
from sync_project.connectors.postgres.source.position import lsn_number, lsn_text
from sync_project.connectors.postgres.source.session import SourceSession, is_busy
from sync_project.connectors.postgres.source.slot import PREFIX
from sync_project.model.errors import SyncError, UnavailableError

_STATUS = struct.Struct(">cQQQQ?")
_SLOT_PATIENCE_SECONDS = 10
_PROCESS_TOKEN = uuid.uuid4().hex[:16]


class Replication(SourceSession):
    """It logs in with the parameters of `model`, another session. Any thread may call `report`."""

    def __init__(self, model: SourceSession) -> None:
        super().__init__(model.address)
        self._model, self._lock, self._streaming = model, threading.RLock(), False
        self._quiet_seconds = 0.0
        self.application = f"{APPLICATION} reader {_PROCESS_TOKEN} {os.getpid()}"

    def export_snapshot(self) -> tuple[int, str]:
        """A position and the name of the snapshot that stands there, which lasts until the next call."""
        name = f"{PREFIX}copy_{uuid.uuid4().hex}"
        self.execute("SET lock_timeout = 0")
        row = self.rows(f"CREATE_REPLICATION_SLOT {name} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT")[0]
        return lsn_number(row[1]), row[2]

    def copy_slot(self, slot: str) -> str:
        """Returns the name of a copy that only this connection can read, and that goes with it."""
        name = f"{PREFIX}lane_{uuid.uuid4().hex}"
        self.execute(f"SELECT pg_copy_logical_replication_slot({literal(slot)}, {literal(name)}, true)")
        return name

    def start(self, slot: str, publication: str, lsn: int) -> None:
        """The last reader, or someone who looks for changes, may have the slot for a moment."""
        options = f"(proto_version '1', publication_names '{publication}')"
        command = f"START_REPLICATION SLOT {slot} LOGICAL {lsn_text(lsn)} {options}"
        deadline = time.monotonic() + _SLOT_PATIENCE_SECONDS
        while not self._streaming:
            try:
                with self.errors():
                    result = self.watched(lambda: self.connection.pgconn.exec_(command.encode()))
                    if result.status != ExecStatus.COPY_BOTH:
                        raise error_of(result)
                self._streaming = True
            except SyncError as error:
                if not is_busy(error) or time.monotonic() > deadline:
                    raise UnavailableError(error.cause) from error
                self._end_own_reader(slot)
                self.pause(0.05)

    def receive(self, seconds: float) -> list[bytes]:
        """Some messages, or none if none come in time."""
        if messages := self._buffered():
            return messages
        with self.errors(), selectors.DefaultSelector() as selector:
            selector.register(self.connection.fileno(), selectors.EVENT_READ)
            self._quiet_seconds = 0 if selector.select(seconds) else self._quiet_seconds + seconds
            if self._quiet_seconds > watchdog.QUIET_SECONDS / 3:
                self.report(wants_reply=True)  # an idle server sends nothing for minutes otherwise
                self.watched(selector.select)
                self._quiet_seconds = 0
            with self._lock:
                self.connection.pgconn.consume_input()
        return self._buffered()

    def report(self, *, received: int = 0, stored: int = 0, wants_reply: bool = False) -> bool:
        """Returns False if no stream is open. The server ignores a position of 0."""
        with self._lock, self.errors():
            if self._streaming:
                self.connection.pgconn.put_copy_data(_STATUS.pack(b"r", received, stored, 0, 0, wants_reply))
                self.connection.pgconn.flush()
            return self._streaming

    def close(self) -> None:
        with self._lock:
            self._streaming = False
            super().close()

    def _end_own_reader(self, slot: str) -> None:
        """After a silent cut, the server would keep the slot for it until `wal_sender_timeout`."""
        with suppress(RefusedError):
            self._model.execute(
                """SELECT pg_terminate_backend(pid) FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
                   WHERE slot_name = $1 AND application_name = $2""",
                [slot, self.application],
            )

    def _buffered(self) -> list[bytes]:
        messages = []
        with self._lock, self.errors():
            connection = self.connection.pgconn
            while (found := connection.get_copy_data(1))[0] > 0:
                messages.append(bytes(found[1]))
            if found[0] < 0:
                result = self.watched(connection.get_result)
                failed = result is not None and result.status == ExecStatus.FATAL_ERROR
                detail = self._detail(error_of(result)) if result and failed else ""
                raise UnavailableError(
                    f"Catalog {self.address.catalog} has ended the stream. {detail}".rstrip()
                )
        return messages

    def _connect(self) -> psycopg.Connection[Any]:
        self.pause(0)
        settings: dict[str, Any] = self._model.connection.info.get_parameters()
        settings["application_name"] = self.application
        password = self.address.options.password.get_secret_value()
        try:
            connection = self._reach(
                **settings, password=password, replication="database", autocommit=True, prepare_threshold=None
            )
            self._set_up(connection, f"{SourceSession.settings}; SET wal_sender_timeout = '5min'")
        except psycopg.Error as error:
            raise UnavailableError(
                f"Cannot open a replication connection to catalog {self.address.catalog}: {self._detail(error)}",
                "Check max_wal_senders, and that no connection pooler is in between.",
            ) from None
        return connection
