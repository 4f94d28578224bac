"""One writer: a lease row that every writing transaction checks and locks.

A holder is alive while its heartbeat connection has a named lock. The server closes that connection when it
falls silent, so a heartbeat writes nothing to the binlog. Taking over ends all of the holder's sessions, which
are known by named locks too, and deletes its row.
"""

import datetime
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from sync_project.connectors.common.heartbeat import TAKEN_OVER, HeartbeatLease
from sync_project.connectors.mysql.client import RefusedError
from sync_project.connectors.mysql.sink import state_tables
from sync_project.connectors.mysql.sink.session import SinkSession
from sync_project.model.errors import LeaseLostError, SyncError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

_LOCK = "sync-project "
_MOST_SESSIONS = 1024


class MySqlLease(HeartbeatLease[SinkSession]):
    def __init__(self, session: SinkSession) -> None:
        super().__init__()
        self._session = session

    def session(self) -> SinkSession:
        """Another connection, which ends with the others when this worker is fenced."""
        session = SinkSession(self._session.address, self._session.database)
        session.slow_writes = self._session.slow_writes
        self._mark(session)
        return session

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        session, names = self._session, {table.name: table for table in tables}
        if not names:
            return {}
        with self.guarding(session):
            state_tables.lock_leases(session)
            live = self._live()
            query = "SELECT table_name, lease FROM _sync_tables WHERE table_name IN %s AND lease <> %s"
            owners = dict(session.rows(query, [list(names), self._id]))
            taken = {names[name]: live[lease].name for name, lease in owners.items() if lease in live}
            for lease in set(owners.values()) - set(live):
                self._fence(lease)
            session.execute_many(
                """INSERT INTO _sync_tables (table_name, lease) VALUES (%s, %s)
                   ON DUPLICATE KEY UPDATE lease = VALUES(lease)""",
                [(table.name, self._id) for table in tables if table not in taken],
            )
        return taken

    def holder(self, lease: str) -> Holder | None:
        return self._live().get(lease) if state_tables.is_installed(self._session) else None

    @contextmanager
    def guarding(self, session: SinkSession) -> Iterator[None]:
        """A transaction that commits only if the lease is ours throughout."""
        with session.transaction():
            query = "SELECT token FROM _sync_leases WHERE id = %s LOCK IN SHARE MODE"
            if session.value(query, [self._id]) != self._token:
                raise LeaseLostError(TAKEN_OVER)
            yield

    def check(self, session: SinkSession) -> None:
        """Checks the lease before DDL, which no transaction can guard. A later takeover ends the session."""
        with self.guarding(session):
            pass

    def revoke(self, lease: str) -> None:
        self._fence(lease)

    def erase(self) -> None:
        self._session.execute(
            "DELETE FROM _sync_leases WHERE id = %s AND token = %s", [self._id, self._token]
        )

    def release(self) -> None:
        self._released.set()
        if self._id is not None:
            with suppress(SyncError):  # or else the lock goes when the heartbeat ends
                self._end_sessions([_LOCK + self._token])

    def _install(self) -> None:
        state_tables.install(self._session)

    def _take(self, lease: str, holder: str, beat_session: SinkSession) -> bool:
        self._mark(self._session)
        with self._session.transaction():
            state_tables.lock_leases(self._session)
            if lease in self._live():
                return False
            for dead in {lease} | (self._without_tables() - self._live().keys()):
                self._fence(dead)
            self._session.execute(
                "INSERT INTO _sync_leases VALUES (%s, %s, %s)", [lease, self._token, holder]
            )
        return True

    def _without_tables(self) -> set[str]:
        """An edited script has a new lease, and leaves its old one behind."""
        query = "SELECT id FROM _sync_leases WHERE id NOT IN (SELECT lease FROM _sync_tables)"
        return {lease for (lease,) in self._session.rows(query)}

    def _mark(self, session: SinkSession) -> None:
        for name in _session_locks(self._token):
            if session.value("SELECT GET_LOCK(%s, 0)", [name]):
                return

    def _live(self) -> dict[str, Holder]:
        query = "SELECT id, holder FROM _sync_leases WHERE IS_USED_LOCK(CONCAT(%s, token)) IS NOT NULL"
        now = datetime.datetime.now(datetime.UTC)
        return {lease: Holder(name, now) for lease, name in self._session.rows(query, [_LOCK])}

    def _fence(self, lease: str) -> None:
        if token := self._session.value("SELECT token FROM _sync_leases WHERE id = %s", [lease]):
            self._end_sessions(_session_locks(token))
            self._session.execute("DELETE FROM _sync_leases WHERE id = %s", [lease])

    def _end_sessions(self, locks: list[str]) -> None:
        users = self._session.rows(f"SELECT {', '.join(['IS_USED_LOCK(%s)'] * len(locks))}", locks)[0]
        for connection in filter(None, users):
            # It may be gone, or another user's. Deleting the lease then waits for its transaction.
            with suppress(RefusedError):
                self._session.execute("KILL CONNECTION %s", [connection])

    def _new_beat_session(self) -> SinkSession:
        beat_session = SinkSession(self._session.address, self._session.database)
        try:
            beat_session.execute("SET wait_timeout = %s", [self.silence_seconds])
            beat_session.execute("DO GET_LOCK(%s, %s)", [_LOCK + self._token, self.silence_seconds])
        except SyncError:
            beat_session.close()
            raise
        return beat_session

    def _beat(self, beat_session: SinkSession) -> None:
        while not self._released.wait(self.beat_seconds):
            try:
                beat_session.execute("DO 0")
            except SyncError:
                beat_session.close()
                with suppress(SyncError):
                    beat_session = beat_session if self._released.is_set() else self._new_beat_session()
        beat_session.close()


def _session_locks(token: str) -> list[str]:
    return [f"{_LOCK}{token} {number}" for number in range(_MOST_SESSIONS)]
