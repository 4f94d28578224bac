"""Gets rows to the server by COPY: straight into a table, or into a scratch table to join with."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.pq import TransactionStatus

from sync_project.connectors.postgres.binary_format import binary, type_oid
from sync_project.connectors.postgres.client import RefusedError, Session
from sync_project.connectors.postgres.encoding import csv
from sync_project.connectors.postgres.names import column_sql, columns_sql, destination_sql, fitted_column
from sync_project.connectors.postgres.remedies import remedy
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError, TableError
from sync_project.model.rows import key_text
from sync_project.model.types import DataType, Kind

_FLAG = DataType(Kind.BOOLEAN)
_DEAD_ROWS_KEPT = 2000
_MOST_SCRATCH_TABLES, _MOST_SCRATCH_BYTES = 200, 32 << 20
_TYPES = """
    SELECT string_agg(concat_ws(' ', atttypid, atttypmod, attcollation), ',' ORDER BY place)
    FROM unnest($2::name[]) WITH ORDINALITY AS wanted (name, place)
    LEFT JOIN pg_attribute ON attrelid = $1::regclass AND attname = name
"""
BINARY_FROM_BYTES = 1 << 16  # below that, asking for the types costs more than text does


def copy_rows(
    session: Session, into: Destination, table: pa.Table, *, scratch: str = "", flag: pa.Array | None = None
) -> None:
    """With no `scratch` table, rows go into the destination itself. `flag` is sent as a last column."""
    types = [into.layout.column(name).type for name in table.column_names]
    relation = scratch or destination_sql(into)
    names = ", ".join(f"c{n}" for n in range(len(types))) if scratch else columns_sql(table.column_names)
    sent = table
    if flag is not None:
        sent, types, names = table.append_column("", flag), [*types, _FLAG], f"{names}, flag"
    in_binary = sent.nbytes >= BINARY_FROM_BYTES and _has_types(session, relation, names, types)
    data = binary(sent, types) if in_binary else [csv(sent, types)]
    statement = f"COPY {relation} ({names}) FROM STDIN (FORMAT {'binary' if in_binary else 'csv'})"
    try:
        with session.errors(), session.connection.cursor().copy(statement.encode()) as copy:
            for part in data:
                copy.write(part)
    except RefusedError as error:
        cause = error.__cause__
        assert isinstance(cause, psycopg.Error)
        line = re.search(r"^COPY .*?, \D+(\d+)", cause.diag.context or "", re.MULTILINE)
        if line is None:
            raise
        index = int(line[1]) - 1 if in_binary else _row_at(bytes(data[0]), table.num_rows, int(line[1]))
        row = key_text(_keys(table, into), into.schema.key, index)
        kind = DriftError if isinstance(cause, psycopg.errors.UniqueViolation) else TableError
        raise kind(f"The row with {row} does not fit {into.table}: {error.detail}", remedy(cause)) from error


def _has_types(session: Session, relation: str, names: str, types: Sequence[DataType]) -> bool:
    """Whether the columns have exactly these types. In a transaction, the query's lock keeps them so."""
    if session.connection.info.transaction_status is not TransactionStatus.INTRANS:
        return False
    found = session.execute(f"SELECT {names} FROM {relation} LIMIT 0").description or []
    return [column.type_code for column in found] == [*map(type_oid, types)]


def _keys(table: pa.Table, into: Destination) -> pa.Table:
    names = table.column_names
    return table.select([names.index(name) for name in dict.fromkeys(names)])


def _row_at(data: bytes, rows: int, line: int) -> int:
    """Line breaks inside values count as lines too, from the second row on."""
    row, quoted = 0, False
    for text in data.split(b"\n"):
        if row or not quoted:
            line -= 1
        if line <= 0 and (row or not quoted):
            break
        quoted ^= text.count(b'"') % 2 == 1
        row += not quoted
    return min(row, rows - 1)


@dataclass
class _ScratchTable:
    """It counts all that was loaded since it was last truncated, because nothing vacuums a temporary table."""

    name: str
    rows: int = 0
    size: int = 0


class Scratch:
    """Temporary tables typed like a destination. Columns are `c0`, `c1`, ... and a boolean `flag`.

    Destinations whose columns have the same types share one, since each costs the transaction several locks.
    They are emptied on their next use: ON COMMIT DELETE ROWS would cost every commit a pass over them all.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._numbers = itertools.count()
        self._types: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._tables: dict[str, _ScratchTable] = {}  # The one that was used last comes last.

    def load(self, into: Destination, table: pa.Table, flag: pa.Array | None = None) -> str:
        """Returns the name of a scratch table that holds just these rows, until the next call."""
        scratch = self._empty(destination_sql(into), table.column_names)
        copy_rows(self._session, into, table, scratch=scratch.name, flag=flag)
        scratch.rows += table.num_rows
        scratch.size += table.nbytes
        return scratch.name

    def prepare(self, into: Destination, columns: Sequence[str]) -> None:
        self._empty(destination_sql(into), columns)

    def forget(self, table: str) -> None:
        """For `table`, a quoted name, when it is altered or dropped."""
        self._types.pop(table, None)

    def reset(self) -> None:
        """Drops all scratch tables, since a rollback may have removed some."""
        self._types.clear()
        self._tables.clear()
        self._session.execute("DISCARD TEMP")

    def _empty(self, table: str, columns: Sequence[str]) -> _ScratchTable:
        known, names = self._types[table], tuple(columns)
        if names not in known:
            known[names] = self._session.value(_TYPES, [table, [*map(fitted_column, names)]])
        while sum(each.size for each in self._tables.values()) > _MOST_SCRATCH_BYTES:
            self._truncate(max(self._tables.values(), key=lambda each: each.size))
        scratch = self._tables.pop(known[names], None)
        if scratch is None:
            scratch = self._create(table, names)
        elif scratch.rows > _DEAD_ROWS_KEPT:
            self._truncate(scratch)
        else:
            self._session.execute(f"DELETE FROM {scratch.name}")
        self._tables[known[names]] = scratch
        return scratch

    def _create(self, table: str, columns: Sequence[str]) -> _ScratchTable:
        if len(self._tables) >= _MOST_SCRATCH_TABLES:
            self._session.execute(f"DROP TABLE {self._tables.pop(next(iter(self._tables))).name}")
        name = f"pg_temp.scratch_{next(self._numbers)}"
        picked = ", ".join(f"{column_sql(column)} AS c{n}" for n, column in enumerate(columns))
        self._session.execute(f"CREATE TABLE {name} AS SELECT {picked}, true AS flag FROM {table} LIMIT 0")
        return _ScratchTable(name)

    def _truncate(self, scratch: _ScratchTable) -> None:
        self._session.execute(f"TRUNCATE {scratch.name}")
        scratch.rows = scratch.size = 0


def scratch_columns(names: Sequence[str], first: int = 0) -> Mapping[str, str]:
    """Maps each column to its name in a scratch table with the alias `s`."""
    return {name: f"s.c{n}" for n, name in enumerate(names, first)}


def key_order(rows: pa.Table) -> pa.Array:
    """Sorted keys are found much faster, because consecutive lookups read the same pages."""
    return pc.sort_indices(rows, [(number, "ascending") for number in range(rows.num_columns)])
