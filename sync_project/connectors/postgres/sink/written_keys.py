"""Makes the table in which an INSERT notes the keys that it has written."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.names import columns_sql, destination_sql, fitted_column
from sync_project.connectors.postgres.sink.filling import is_large
from sync_project.connectors.postgres.sink.lease import PostgresLease
from sync_project.model.destination import Destination
from sync_project.model.errors import SyncError
from sync_project.model.stages import CARRIED

_HAS_WRITTEN = """
    SELECT EXISTS (SELECT FROM pg_locks
                   WHERE pid = pg_backend_pid() AND relation = $1::regclass AND mode <> 'AccessShareLock')
"""
_HAS_INDEX = """
    SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = $1::regclass AND $2::text[] <@ ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY((indkey::smallint[])[0:cardinality($2::text[]) - 1])))
"""


def index_results(session: Session, place: Destination, names: Sequence[str]) -> None:
    """Few stages and tables of keys are ever searched by the target's key, so that index is made on demand."""
    table = destination_sql(place)
    if not names[0].startswith(CARRIED) and not session.value(
        _HAS_INDEX, [table, [*map(fitted_column, names)]]
    ):
        session.execute(f"CREATE INDEX ON {table} ({columns_sql(names)})")


@contextmanager
def recording_keys(
    session: Session, lease: PostgresLease, stage: Destination, keys: Destination
) -> Iterator[None]:
    """The block must leave the stage as it is. A large one's keys are noted meanwhile, on a second connection.

    That connection commits first. No state names its table until `session` commits too.
    """
    staged = destination_sql(stage)
    if not is_large(session, staged) or session.value(_HAS_WRITTEN, [staged]):
        yield
        _note(session, stage, keys)
        return
    with closing(lease.session()) as second, ThreadPoolExecutor(1, "keys") as thread:
        noted = thread.submit(_note_apart, second, lease, stage, keys)
        try:
            yield
        except BaseException:
            second.interrupt()
            raise
        if not noted.result():
            _note(session, stage, keys)


def _note_apart(session: Session, lease: PostgresLease, stage: Destination, keys: Destination) -> bool:
    try:
        with lease.guarding(session):
            _note(session, stage, keys)
    except SyncError:  # The first connection tries again, and reports a lasting fault.
        return False
    return True


def _note(session: Session, stage: Destination, keys: Destination) -> None:
    noted, schema = destination_sql(keys), keys.schema
    session.execute(f"DROP TABLE IF EXISTS {noted}")
    session.execute(
        f"CREATE TABLE {noted} AS SELECT {columns_sql(schema.names)} FROM {destination_sql(stage)}"
    )
    if schema.key:
        session.execute(f"ALTER TABLE {noted} ADD PRIMARY KEY ({columns_sql(schema.key)})")
    foreign_keys = tuple(names for names in schema.lookups if names[0].startswith(CARRIED))
    for names in set(schema.lookups) - set(foreign_keys):
        session.execute(f"CREATE INDEX ON {noted} ({columns_sql(names)})")
    tables.index_lookups(session, noted, replace(schema, lookups=foreign_keys), keys.snapshot_id)
