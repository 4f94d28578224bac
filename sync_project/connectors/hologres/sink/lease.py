"""One writer, with no locks or transactions: a lease row changes hands by single conditional statements.

A write starts only under a fresh heartbeat and has a time limit, and a takeover waits for both to run out.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from sync_project.connectors.common.heartbeat import TAKEN_OVER
from sync_project.connectors.hologres.client import WRITE_SECONDS, hologres
from sync_project.connectors.postgres.client import APPLICATION, RefusedError, Session
from sync_project.connectors.postgres.sink import state_schema
from sync_project.connectors.postgres.sink.lease import PostgresLease, name_arrays
from sync_project.model.errors import LeaseLostError
from sync_project.model.schema import TableName
from sync_project.model.status import Holder

_FRESH_SECONDS = 10
_OFTEN_UPDATED = ("leases", "checkpoints", "units", "doubts")
_BEATING = "pid <> 0 AND heartbeat > now() - $1 * interval '1 s'"


class HologresLease(PostgresLease):
    silence_seconds = _FRESH_SECONDS + WRITE_SECONDS

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        session = self._session
        with self.guarding(session):
            session.execute(
                """INSERT INTO _sync.tables (table_schema, table_name, lease)
                   SELECT unnest($1::text[]), unnest($2::text[]), $3::text
                   ON CONFLICT (table_schema, table_name) DO NOTHING""",
                [*name_arrays(tables), self._id],
            )
            owners = self._other_owners(tables)
            for lease in set(owners.values()):
                self._fence([lease])
                if not self._has_row(lease):
                    theirs = [table for table, owner in owners.items() if owner == lease]
                    self._hand_over(theirs, lease, self._id)
                    if self._has_row(lease):  # its new holder may have seen them as its own
                        self._hand_over(theirs, self._id, lease)
            holders = dict(session.rows("SELECT id, holder FROM _sync.leases")) if owners else {}
            return {
                table: holders.get(lease, "unknown") for table, lease in self._other_owners(tables).items()
            }

    @contextmanager
    def guarding(self, session: Session) -> Iterator[None]:
        """Each write in the block first checks the lease."""

        def check() -> None:
            query = f"SELECT 1 FROM _sync.leases WHERE {_BEATING} AND id = $2 AND token = $3"
            if not session.value(query, [_FRESH_SECONDS, self._id, self._token]):
                failure = self._beat_failure
                raise LeaseLostError(f"The heartbeat has failed. {failure}" if failure else TAKEN_OVER)

        hologres(session).before_write = check
        try:
            yield
        finally:
            hologres(session).before_write = None

    def _install(self) -> None:
        session = hologres(self._session)
        if state_schema.is_installed(session) or session.version is None:
            state_schema.install(session)
            return
        by_row = [f"CALL set_table_property('_sync.{name}', 'orientation', 'row')" for name in _OFTEN_UPDATED]
        with state_schema.installing(session):
            try:
                state_schema.create(session, [*state_schema.TABLES, *by_row])
            except RefusedError:  # Another worker may have been quicker.
                state_schema.create(session, [*state_schema.TABLES, *by_row])

    def _take(self, lease: str, holder: str, beat_session: Session) -> bool:
        self._fence([lease, *self._long_dead()])
        return self._insert_lease(lease, holder, beat_session)

    def _live(self) -> dict[str, Holder]:
        if hologres(self._session).version is None:  # PostgreSQL sees a closed connection at once.
            return super()._live()
        query = f"SELECT id, holder, heartbeat FROM _sync.leases WHERE {_BEATING}"
        rows = self._session.rows(query, [self.silence_seconds])
        return {lease: Holder(name, beat) for lease, name, beat in rows}

    def _fence(self, leases: Collection[str]) -> None:
        """Removes only the leases that are not live and have had no heartbeat since they were read."""
        session = self._session
        seen = session.rows(
            "SELECT id, token, heartbeat FROM _sync.leases WHERE id = ANY($1)", [list(leases)]
        )
        live = self._live()
        removal = "DELETE FROM _sync.leases WHERE id = $1 AND token = $2 AND heartbeat = $3"
        for lease, token, heartbeat in seen:
            if lease not in live and session.execute(removal, [lease, token, heartbeat]).rowcount:
                with suppress(RefusedError):  # not every user may
                    session.execute(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1",
                        [f"{APPLICATION} {token}"],
                    )

    def _renew(self, beat_session: Session, pid: int, now: datetime) -> bool:
        """Fixed Plan takes the key and one more condition. Any other UPDATE would lock all the leases."""
        if hologres(beat_session).version is None:
            return super()._renew(beat_session, pid, now)
        query = "SELECT pid, heartbeat FROM _sync.leases WHERE id = $1"
        if not any(held and beat >= self._beaten_at for held, beat in beat_session.rows(query, [self._id])):
            return False
        statement = "UPDATE _sync.leases SET heartbeat = $3 WHERE id = $1 AND token = $2"
        return bool(beat_session.execute(statement, [self._id, self._token, now]).rowcount)

    def _has_row(self, lease: str) -> bool:
        return bool(self._session.value("SELECT 1 FROM _sync.leases WHERE id = $1", [lease]))

    def _hand_over(self, tables: Collection[TableName], old: str | None, new: str | None) -> None:
        statement = """UPDATE _sync.tables SET lease = $4
                       WHERE table_schema = $1 AND table_name = ANY($2::text[]) AND lease = $3"""
        for schema in {table.namespace for table in tables}:
            names = [table.name for table in tables if table.namespace == schema]
            self._session.execute(statement, [schema, names, old, new])
