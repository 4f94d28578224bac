"""Moves a large stage into an empty table. An index is built afterwards much faster than it is kept up."""

from contextlib import suppress

from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.names import quoted
from sync_project.model.errors import BusyError

LARGE_STAGE_BYTES = 8 << 20

# Triggers and rules may count on an index, and subscribers would be sent rows with no key.
_CAN_DO_WITHOUT_INDEXES = """
    SELECT relkind = 'r' AND NOT (relhastriggers OR relhasrules OR relhassubclass OR relispartition)
       AND pg_has_role(relowner, 'USAGE') AND current_setting('default_tablespace') = ''
       AND NOT EXISTS (SELECT FROM pg_publication_tables
                       WHERE (schemaname, tablename) = (nspname, relname))
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = $1::regclass
"""
# These indexes can be rebuilt from their definitions alone, and nothing depends on them.
_PLAIN_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid), conname, indisprimary
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
    LEFT JOIN pg_constraint c ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')
    WHERE indrelid = $1::regclass AND amname = 'btree' AND indexprs IS NULL AND indpred IS NULL
      AND indisvalid AND indimmediate AND NOT (indisexclusion OR indisclustered OR indisreplident)
      AND reltablespace = 0
      AND NOT EXISTS (SELECT FROM pg_description WHERE objoid IN (indexrelid, c.oid))
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (indexrelid, c.oid) AND objid <> indexrelid)
"""


def is_large(session: Session, stage: str) -> bool:
    return bool(session.value("SELECT pg_relation_size($1::regclass) >= $2", [stage, LARGE_STAGE_BYTES]))


def fill(session: Session, table: str, stage: str, insertion: str) -> None:
    """Runs `insertion`. The table is locked only if it is empty and nobody is using it."""
    if _gains_by_rebuilding(session, table, stage):
        with suppress(RefusedError, BusyError), session.transaction():
            session.execute(f"LOCK TABLE {table} NOWAIT")
            rebuilding = _drop_plain_indexes(session, table)
            session.execute_all((insertion, *rebuilding))
            return
    session.execute(insertion)


def _gains_by_rebuilding(session: Session, table: str, stage: str) -> bool:
    return bool(
        is_large(session, stage)
        and session.value(_CAN_DO_WITHOUT_INDEXES, [table])
        and not session.value(f"SELECT EXISTS (SELECT FROM {table})")
        and session.rows(_PLAIN_INDEXES, [table])
    )


def _drop_plain_indexes(session: Session, table: str) -> list[str]:
    """Returns the statements that create them again."""
    rebuilding = []
    for index, definition, constraint, primary in session.rows(_PLAIN_INDEXES, [table]):
        rebuilding.append(definition)
        if constraint is None:
            session.execute(f"DROP INDEX {index}")
        else:
            name, kind = quoted(constraint), "PRIMARY KEY" if primary else "UNIQUE"
            session.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
            rebuilding.append(f"ALTER TABLE {table} ADD CONSTRAINT {name} {kind} USING INDEX {name}")
    return rebuilding
