"""One writer: a lease row that every writing transaction checks and locks.

A holder is alive while its heartbeat connection is open and has beaten lately. Taking over ends all of
its sessions and deletes its row, so nothing that it began before, or begins after, can commit.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from sync_project.connectors.common.heartbeat import TAKEN_OVER, HeartbeatLease
from sync_project.connectors.postgres.client import APPLICATION, RefusedError, Session
from sync_project.connectors.postgres.sink import state_schema
from sync_project.connectors.postgres.sink.replica_identity import identify_rows
from sync_project.connectors.postgres.sink.session import SinkSession, of_sink
from sync_project.model.errors import BusyError, LeaseLostError, SyncError, TargetUnavailableError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

_PID_AND_TIME = "SELECT pg_backend_pid(), now()"
_LIVE_LEASES = f"""
    SELECT id, holder, heartbeat FROM _sync.leases JOIN pg_stat_activity USING (pid)
    WHERE application_name = '{APPLICATION} ' || token AND heartbeat > clock_timestamp() - $1 * interval '1 s'
"""


def name_arrays(tables: Collection[TableName]) -> list[object]:
    return [[table.namespace for table in tables], [table.name for table in tables]]


def _check_held(rows: list[Any]) -> None:
    if not rows:
        raise LeaseLostError(TAKEN_OVER)
    if not rows[0][0]:
        raise TargetUnavailableError("The target's state has gone back, as after a restore.")


class PostgresLease(HeartbeatLease[Session]):
    def __init__(self, session: SinkSession) -> None:
        super().__init__()
        self.closed_forks = 0
        self._session = session
        self._beaten_at = datetime.fromtimestamp(0, UTC)
        self._beat_failure = ""
        session.application = f"{APPLICATION} {self._token}"

    def session(self) -> SinkSession:
        """Another connection, which ends with the others when this worker is fenced."""
        return self._session.fork()

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        session = self._session
        with self.guarding(session):
            state_schema.lock_leases(session)
            live = self._live()
            owners = self._other_owners(tables)
            taken = {table: live[lease].name for table, lease in owners.items() if lease in live}
            if dead := set(owners.values()) - set(live):
                self._fence(dead)
            session.execute(
                """INSERT INTO _sync.tables SELECT *, $3::text FROM unnest($1::text[], $2::text[])
                   ON CONFLICT (table_schema, table_name) DO UPDATE SET lease = excluded.lease
                   WHERE tables.lease <> excluded.lease""",
                [*name_arrays(set(tables) - set(taken)), self._id],
            )
        return taken

    def holder(self, lease: str) -> Holder | None:
        return self._live().get(lease) if state_schema.is_installed(self._session) else None

    @contextmanager
    def guarding(self, session: Session) -> Iterator[None]:
        """A transaction that commits only if the lease is ours throughout."""
        session = of_sink(session)
        with session.transaction():
            query = "SELECT heartbeat >= $2 FROM _sync.leases WHERE token = $1 FOR KEY SHARE"
            held = session.send(query, [self._token, self._beaten_at], prepare=True, then=_check_held)
            yield
            if held.result is None:  # The commit may not go before the answer has come.
                session.flush()
            _check_held(held.rows)

    def revoke(self, lease: str) -> None:
        self._fence([lease])

    def erase(self) -> None:
        self._session.execute(
            "DELETE FROM _sync.leases WHERE id = $1 AND token = $2", [self._id, self._token]
        )

    def release(self) -> None:
        self._released.set()
        if self._id is not None:
            with suppress(SyncError):  # Otherwise the lease is free once its heartbeat ends.
                self._session.execute(
                    "UPDATE _sync.leases SET pid = 0 WHERE id = $1 AND token = $2", [self._id, self._token]
                )

    def _install(self) -> None:
        is_new = not state_schema.is_installed(self._session)
        state_schema.install(self._session)
        with suppress(BusyError, RefusedError):  # Another worker may own the tables, or be using them.
            identify_rows(self._session, *state_schema.KEYLESS_TABLES, is_new=is_new)

    def _new_beat_session(self) -> Session:
        return self.session()

    def _take(self, lease: str, holder: str, beat_session: Session) -> bool:
        with self._session.transaction():
            state_schema.lock_leases(self._session)
            if lease in self._live():
                return False
            self._fence([lease, *self._long_dead()])
            return self._insert_lease(lease, holder, beat_session)

    def _long_dead(self) -> list[str]:
        """An edited script has a new lease, and leaves its old one behind."""
        query = "SELECT id FROM _sync.leases WHERE heartbeat < now() - interval '1 day'"
        return [lease for (lease,) in self._session.rows(query)]

    def _insert_lease(self, lease: str, holder: str, beat_session: Session) -> bool:
        self._session.execute(
            "INSERT INTO _sync.leases VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING",
            [lease, self._token, holder, *beat_session.rows(_PID_AND_TIME)[0]],
        )
        return bool(
            self._session.value("SELECT token FROM _sync.leases WHERE id = $1", [lease]) == self._token
        )

    def _other_owners(self, tables: Collection[TableName]) -> dict[TableName, str]:
        rows = self._session.rows(
            """SELECT table_schema, table_name, lease FROM _sync.tables
               WHERE table_schema = ANY($1::text[]) AND table_name = ANY($2::text[]) AND lease <> $3""",
            [*name_arrays(tables), self._id],
        )
        owners = {TableName(*name): lease for *name, lease in rows}
        return {table: owners[table] for table in tables if table in owners}

    def _live(self) -> dict[str, Holder]:
        if self._session.is_pipelining:
            self._session.send("SELECT pg_stat_clear_snapshot()")  # A transaction caches pg_stat_activity.
        rows = self._session.rows(_LIVE_LEASES, [self.silence_seconds])
        return {lease: Holder(name, beat) for lease, name, beat in rows}

    def _fence(self, leases: Collection[str]) -> None:
        session = self._session
        # Another role's sessions cannot be ended. The DELETE then waits for their transactions.
        with suppress(RefusedError), session.transaction():
            session.execute(
                f"""SELECT pg_terminate_backend(activity.pid) FROM _sync.leases
                    JOIN pg_stat_activity activity ON application_name = '{APPLICATION} ' || token
                    WHERE id = ANY($1)""",
                [list(leases)],
            )
        session.execute("DELETE FROM _sync.leases WHERE id = ANY($1)", [list(leases)])

    def _beat(self, beat_session: Session) -> None:
        while not self._released.wait(self.beat_seconds):
            try:
                pid, now = beat_session.rows(_PID_AND_TIME)[0]
                now = max(self._beaten_at, now)
                if self._renew(beat_session, pid, now):
                    self._beaten_at = now
                self._beat_failure = ""
            except SyncError as error:
                self._beat_failure = error.cause
                beat_session.close()
        beat_session.close()

    def _renew(self, beat_session: Session, pid: int, now: datetime) -> bool:
        """A heartbeat that a restore has set back is not renewed, so every later write fails."""
        statement = """UPDATE _sync.leases SET heartbeat = $3, pid = $4
                       WHERE token = $1 AND pid <> 0 AND heartbeat >= $2"""
        return bool(beat_session.execute(statement, [self._token, self._beaten_at, now, pid]).rowcount)
