"""Row events as the engine takes them, with the columns that tell of the event itself."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.postgres.source.definitions import Definition
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import CHANGE_KIND, CHANGE_TIME, RowChanges
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, arrow_type, repeated
from sync_project.model.schema import Column, SourceSchema, TableName, TableSchema
from sync_project.model.types import DataType, Kind

# Names and numbers are Hologres's.
INSERT, DELETE, BEFORE_UPDATE, AFTER_UPDATE = 5, 2, 3, 7
LSN, EVENT_TYPE, TIME = "hg_binlog_lsn", "hg_binlog_event_type", "hg_binlog_timestamp_us"
SHARD = "hg_shard_id"
EVENT_COLUMNS = tuple(Column(name, DataType(Kind.BIGINT)) for name in (LSN, EVENT_TYPE, TIME))
_KINDS = {INSERT: "+I", DELETE: "-D", BEFORE_UPDATE: "-U", AFTER_UPDATE: "+U"}
_METADATA = {
    **{column.name: column.type for column in EVENT_COLUMNS},
    SHARD: DataType(Kind.INT),
    "db_name": DataType(Kind.TEXT),
    "table_name": DataType(Kind.TEXT),
}


@dataclass(frozen=True)
class Presentation:
    """If it `appends`, every event is a new row, so the table's key tells no rows apart."""

    database: str
    metadata: tuple[str, ...] = ()
    appends: bool = False

    @property
    def _of_events(self) -> set[str]:
        return set(self.metadata) - {"db_name", "table_name"}

    def schema(self, table: TableName, definition: Definition) -> SourceSchema:
        own = [attribute.column for attribute in definition.attributes]
        if taken := [column.name for column in own if column.name in self.metadata]:
            raise TableError(
                f"{table} has a column {taken[0]}, which is also a metadata column.",
                "Take it out of 'catalog.table.metadata-columns'.",
            )
        columns = (*own, *(Column(name, _METADATA[name]) for name in self.metadata))
        volatile = tuple(column.name for column in columns if self.appends or column.name in self._of_events)
        schema = TableSchema(columns, () if self.appends else definition.key, volatile=volatile)
        return SourceSchema(schema, definition.dump())

    def check_retractable(self, table: TableName, definition: Definition) -> None:
        if not (definition.key or self.appends) and self._of_events:
            raise TableError(
                f"{table} has no key, so with metadata columns its deleted rows could not be found again.",
                "Give it a primary key, or set 'cdcmode' to 'false'.",
            )

    def copied(self, table: TableName, schema: SourceSchema, rows: pa.Table) -> Rows:
        """Copied rows count as inserted, at no place in the log."""
        return Rows(self._completed(table, schema, rows, {EVENT_TYPE: INSERT}))

    def changes(self, cursor: Cursor, events: pa.Table, shard: int) -> RowChanges:
        """`events` has the table's columns and `EVENT_COLUMNS`."""
        rows = self._completed(cursor.table, cursor.schema, events, {SHARD: shard})
        types = pa.repeat(INSERT, len(rows)) if self.appends else events.column(EVENT_TYPE).combine_chunks()
        if cursor.stamped:
            kinds = pa.array(_KINDS.values(), pa.large_string()).take(
                pc.index_in(types, pa.array(_KINDS.keys()))
            )
            rows = rows.append_column(CHANGE_TIME, pc.divide(events.column(TIME), 1_000_000))
            rows = rows.append_column(CHANGE_KIND, kinds)
        return RowChanges(cursor.task, Rows(rows), pc.is_in(types, pa.array([INSERT, AFTER_UPDATE])))

    def _completed(
        self, table: TableName, schema: SourceSchema, rows: pa.Table, known: dict[str, object]
    ) -> pa.Table:
        name = table.name if table.namespace == "public" else str(table)
        constants, have = {**known, "db_name": self.database, "table_name": name}, set(rows.column_names)
        return pa.table(
            {
                column.name: rows.column(column.name)
                if column.name in have
                else repeated(constants.get(column.name), arrow_type(column.type), len(rows))
                for column in schema.table.columns
            }
        )
