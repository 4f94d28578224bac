"""Keeps the original of each value that PostgreSQL could not hold, for as long as its row has it."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.encoding import array_text, without_nul
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows
from sync_project.model.types import DataType, Kind

_SENT_AT_ONCE = 5000
_SPELT_BYTES = 1 << 20


def keep(session: Session, into: Destination, rows: Rows) -> int:
    """Returns the number of originals that it stored."""
    key = [into.layout.column(name) for name in into.schema.key]
    arrays = "".join(f", unnest(${6 + n}::text[]) AS k{n}" for n in range(len(key)))
    values = ", ".join(f"k{n}::{type_sql(column.type)}" for n, column in enumerate(key))
    statement = f"""
        INSERT INTO _sync.altered_values
        SELECT $1, $2, {f"jsonb_build_array({values})" if key else "NULL"}, $3, original, $4
        FROM (SELECT unnest($5::text[]) AS original{arrays}) AS altered"""
    count = 0
    for name, originals in rows.originals.items():
        place = [into.table.namespace, into.table.name, name, into.snapshot_id]
        numbers = pc.indices_nonzero(pc.is_valid(originals))
        for start in range(0, len(numbers), _SENT_AT_ONCE):
            some = numbers.slice(start, _SENT_AT_ONCE)
            kept = array_text(pa.chunked_array([originals.take(some)]), DataType(Kind.TEXT))
            keys = [array_text(rows.table.column(column.name).take(some), column.type) for column in key]
            count += session.execute(statement, [*place, kept, *keys]).rowcount
    return count


def keep_with_nul(session: Session, into: Destination, rows: Rows) -> int:
    """As `keep`, for rows that still have their NULs. Only a part of those originals is in memory at a time."""
    return sum(keep(session, into, without_nul(part, into.layout)) for part in rows.parts(_SPELT_BYTES))


def forget_rows(
    session: Session,
    into: Destination,
    relation: str,
    columns: Mapping[str, str],
    only: Collection[str] | None = None,
    parameters: Sequence[object] = (),
) -> int:
    """Deletes the originals of the keys in `relation`. `columns` has its expression for each column."""
    if not into.has_altered_values or not into.schema.key:
        return 0
    return session.execute(
        forgetting_sql(into, relation, columns, len(parameters)),
        [*parameters, into.snapshot_id, None if only is None else list(only)],
    ).rowcount


def forgetting_sql(into: Destination, relation: str, columns: Mapping[str, str], parameters: int) -> str:
    """After the relation's parameters, it takes the snapshot's id and the names of the columns, or NULL for all."""
    key = ", ".join(columns[name] for name in into.schema.key)
    snapshot_id, names = f"${parameters + 1}", f"${parameters + 2}"
    return f"""DELETE FROM _sync.altered_values USING {relation}
               WHERE generation = {snapshot_id} AND md5(key::text) = md5(jsonb_build_array({key})::text)
                 AND ({names}::text[] IS NULL OR column_name = ANY({names}))"""
