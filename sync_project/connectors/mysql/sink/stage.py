"""Tables of our own: stages, and tables of keys. They hold text as bytes, so that it is compared as bytes."""

import hashlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.client import quoted
from sync_project.connectors.mysql.options import OWN_PREFIX
from sync_project.connectors.mysql.sink.session import SinkSession
from sync_project.connectors.mysql.sink.state_tables import STORAGE
from sync_project.connectors.mysql.sink.table import Table
from sync_project.connectors.mysql.sink.values import as_table
from sync_project.model.destination import Destination, NetChanges
from sync_project.model.errors import DriftError
from sync_project.model.stages import CARRIED
from sync_project.model.types import DataType, Kind

_BYTES = "LONGBLOB"
_TYPES = {
    **dict.fromkeys((Kind.BOOLEAN, Kind.TINYINT), "TINYINT"),
    **dict.fromkeys((Kind.SMALLINT, Kind.INT), "INT"),
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), "DOUBLE"),
    **dict.fromkeys((Kind.DATETIME, Kind.INSTANT), "DATETIME(6)"),
    Kind.BIGINT: "BIGINT",
    Kind.BITS: "BIGINT UNSIGNED",
    Kind.DATE: "DATE",
    Kind.DURATION: "TIME(6)",
}
_MOST_INDEXED, _INDEXED_BYTES = 12, 250
_FIRST_PAGE_ROWS, _MOST_PAGE_ROWS = 100, 5000


def stage_sql(snapshot_id: str) -> str:
    return quoted(OWN_PREFIX + snapshot_id)


class Stage(Table):
    """Its indexes hold only the start of a text, so none is unique."""

    def __init__(self, session: SinkSession, place: Destination) -> None:
        super().__init__(session, stage_sql(place.snapshot_id), place.schema)
        self._place = place

    @property
    def results(self) -> list[str]:
        """The columns that are the target's."""
        return [name for name in self.schema.names if not name.startswith(CARRIED)]

    def column_sql(self, name: str) -> str:
        """A source's names may be too long, or differ only in letter case."""
        start = "".join(c for c in name[:50] if c.isascii() and (c.isalnum() or c == "_"))
        return quoted(f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:8]}")

    def creation_sql(self, *found_by: Sequence[str]) -> str:
        schema = self.schema
        types = {column.name: _type_sql(column.type) for column in schema.columns}
        parts = [f"{self.column_sql(name)} {spelt}" for name, spelt in types.items()]
        for names in dict.fromkeys(map(tuple, [schema.key or schema.names, *schema.lookups, *found_by])):
            indexed = (
                self.column_sql(name) + f"({_INDEXED_BYTES})" * (types[name] == _BYTES)
                for name in names[:_MOST_INDEXED]
            )
            parts.append(f"KEY ({', '.join(indexed)})")
        number = "number BIGINT AUTO_INCREMENT PRIMARY KEY"
        return f"CREATE TABLE IF NOT EXISTS {self.sql} ({number}, {', '.join(parts)}) {STORAGE}"

    def write(self, changes: NetChanges) -> int:
        """Returns the growth in rows."""
        rows, key = changes.rows.table, self.schema.key
        staying = rows.filter(pc.invert(changes.gone))
        if key:
            olds = rows.filter(pc.invert(changes.fresh)) if self._place.lacks_fresh_keys else rows
            removed = self.delete(olds.select(key))
            self.insert(staying)
        else:
            self.insert(staying)
            removed = self.delete_equal_rows(rows.filter(changes.gone))
            if removed != changes.gone.true_count:
                raise DriftError(f"{self._place.table} lacks a row that the source has deleted or changed.")
        return int(staying.num_rows - removed)

    def distinct(self, names: Sequence[str], limit: int) -> pa.Table | None:
        found = self.session.rows(
            f"SELECT DISTINCT {self.columns_sql(names)} FROM {self.sql} LIMIT {limit + 1}"
        )
        return as_table([*map(self.schema.column, names)], found).drop_null() if len(found) <= limit else None

    def pages(self, names: Sequence[str]) -> Iterator[pa.Table]:
        last, limit = 0, _FIRST_PAGE_ROWS
        while found := self.session.first_block(
            f"""SELECT {self.columns_sql(names)}, number FROM {self.sql}
                WHERE number > {last} ORDER BY number LIMIT {limit}"""
        ):
            last, limit = found[-1][-1], min(len(found) * (2 if len(found) == limit else 1), _MOST_PAGE_ROWS)
            yield as_table([*map(self.schema.column, names)], found)


def _type_sql(data_type: DataType) -> str:
    if data_type.kind is Kind.DECIMAL:
        return f"DECIMAL({min(data_type.length, 65)}, {data_type.scale})"
    return _TYPES.get(data_type.kind, _BYTES)
