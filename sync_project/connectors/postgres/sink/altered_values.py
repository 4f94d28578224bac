"""Keeps the original of each value that PostgreSQL could not hold, for as long as its row has it."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow.compute as pc

from sync_project.connectors.postgres.client import Session
from sync_project.connectors.postgres.encoding import texts
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Destination
from sync_project.model.rows import Rows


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
        if originals.null_count == len(originals):
            continue
        altered = rows.table.filter(pc.is_valid(originals))
        place = [into.table.namespace, into.table.name, name, into.snapshot_id]
        keys = [texts(altered.column(column.name), column.type) for column in key]
        count += session.execute(statement, [*place, originals.drop_null().to_pylist(), *keys]).rowcount
    return count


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
