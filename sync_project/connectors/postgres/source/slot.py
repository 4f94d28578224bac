"""A sync's replication slot, and the publication of the same name."""

from contextlib import suppress

from sync_project.connectors.postgres.client import RefusedError
from sync_project.connectors.postgres.source.position import lsn_number, lsn_text
from sync_project.connectors.postgres.source.publication import Publication
from sync_project.connectors.postgres.source.session import SourceSession, is_busy
from sync_project.model.errors import SyncError, UnavailableError

PREFIX = "sync_project_"


class Slot:
    def __init__(self, session: SourceSession, name: str) -> None:
        self._session, self.name = session, name
        self.publication = Publication(session, name)

    def confirmed(self) -> int | None:
        """Returns the LSN from which the slot can be read, or None if it cannot be read."""
        text = self._session.value(
            """SELECT confirmed_flush_lsn::text FROM pg_replication_slots JOIN pg_publication ON pubname = slot_name
               WHERE slot_name = $1 AND wal_status <> 'lost'""",
            [self.name],
        )
        return lsn_number(text) if text else None

    def create(self) -> None:
        """The publication comes first: a slot cannot decode what was written before that was there."""
        session = self._session
        try:
            self.drop()
            self.publication.create()
            with session.transaction():
                session.execute("SET LOCAL lock_timeout = '20s'")
                session.execute("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [self.name])
        except SyncError as error:
            if is_busy(error):
                raise UnavailableError(
                    f"The replication slot of catalog {session.address.catalog} cannot be made until the "
                    "server's open transactions have ended."
                ) from error
            raise

    def drop(self) -> None:
        self._session.execute(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
            [self.name],
        )
        self.publication.drop()

    def advance(self, lsn: int) -> bool:
        """False if another session has the slot."""
        try:
            self._session.execute(
                """SELECT pg_replication_slot_advance(slot_name, $2::pg_lsn) FROM pg_replication_slots
                   WHERE slot_name = $1 AND confirmed_flush_lsn < $2::pg_lsn AND wal_status <> 'lost'""",
                [self.name, lsn_text(lsn)],
            )
        except SyncError as error:
            if is_busy(error):
                return False
            raise
        return True

    def is_quiet(self) -> bool:
        """Whether the slot is known to hold no change. The server cannot tell while it is being read."""
        with suppress(RefusedError):
            return not self._session.value(
                """SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
                       $1, NULL, 10000, 'proto_version', '1', 'publication_names', $2)
                   HAVING count(*) >= 10000 OR bool_or(get_byte(data, 0) NOT IN (ascii('B'), ascii('C')))""",
                [self.name, self.name],
            )
        return False
