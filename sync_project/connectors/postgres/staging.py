"""Stages: tables in `_sync` that take a copy out of sight."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from sync_project.connectors.postgres import altered_values, tables
from sync_project.connectors.postgres.encoding import without_nul
from sync_project.connectors.postgres.lease import PostgresLease
from sync_project.connectors.postgres.loading import copy_rows
from sync_project.connectors.postgres.names import columns_sql, stage_sql
from sync_project.connectors.postgres.session import Session
from sync_project.model.errors import BusyError
from sync_project.model.rows import Rows
from sync_project.model.source import Chunk
from sync_project.model.target import Destination, keys_of, unit_of_stage


class PostgresStageWriter:
    def __init__(self, lease: PostgresLease) -> None:
        self._lease = lease
        self._session = lease.session()

    def begin(self, stage: Destination) -> dict[Chunk, int]:
        session, table = self._session, stage_sql(stage.generation)
        with session.about(stage.table), self._lease.guarding(session):
            if session.value("SELECT to_regclass($1) IS NULL", [table]):
                _forget(session, stage.generation)
                self._create(stage)
            query = "SELECT number, lower_bound, upper_bound, row_count FROM _sync.chunks WHERE stage = $1"
            return {Chunk(*row[:3]): row[3] for row in session.rows(query, [stage.generation])}

    def write(self, stage: Destination, chunk: Chunk, rows: Iterable[Rows]) -> None:
        session = self._session
        count = zero_dates = 0
        with session.about(stage.table), self._lease.guarding(session):
            for block in rows:
                self._store(stage, block)
                count += len(block)
                zero_dates += block.zero_dates
            session.execute(
                "INSERT INTO _sync.chunks VALUES ($1, $2, $3, $4, $5, $6)",
                [stage.generation, chunk.number, chunk.lower, chunk.upper, count, zero_dates],
            )

    def seal(self, stage: Destination) -> None:
        if stage.holds_results:  # it is indexed when its first change comes, and many get none
            return
        session = self._session
        with session.about(stage.table), self._lease.guarding(session):
            session.execute("SET LOCAL lock_timeout = 0")  # only autovacuum can be in the way
            index(session, stage)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _create(self, stage: Destination) -> None:
        self._session.execute(tables.create_sql(stage_sql(stage.generation), stage.layout, keyed=False))

    def _store(self, stage: Destination, rows: Rows) -> None:
        rows = without_nul(rows, stage.layout)
        copy_rows(self._session, stage, rows.table)
        if rows.originals:
            altered_values.keep(self._session, stage, rows)


def index(session: Session, stage: Destination) -> None:
    """Doing so twice is harmless."""
    table = stage_sql(stage.generation)
    existing = tables.inspect(session, table)
    if stage.layout.key and not (existing and existing.key):
        session.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({columns_sql(stage.layout.key)})")
    if not stage.scope and not stage.layout.partitioned_by:  # else it is merged, not moved
        tables.index_lookups(session, table, stage.layout, stage.table.name)


def stages(session: Session) -> set[str]:
    names = session.rows("SELECT tablename FROM pg_tables WHERE schemaname = '_sync'")
    return {name for (name,) in names if unit_of_stage(name)}


def sweep(session: Session, lease: PostgresLease, units: Collection[str], wanted: Collection[str]) -> None:
    for stage in stages(session):
        if unit_of_stage(stage) in units and stage not in wanted:
            with suppress(BusyError), lease.guarding(session):  # the next sweep gets it
                # An INSERT's live originals go by the name of the stage that its table of keys came from.
                _forget(session, stage, keeps_originals=keys_of(stage) in wanted)
                session.execute(f"DROP TABLE IF EXISTS {stage_sql(stage)}")


def _forget(session: Session, stage: str, *, keeps_originals: bool = False) -> None:
    session.execute("DELETE FROM _sync.chunks WHERE stage = $1", [stage])
    if not keeps_originals:
        altered_values.forget_generation(session, stage)
