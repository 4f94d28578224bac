"""One task's view of the log: its table's definition as of the event at hand, and rows not yet decoded."""

from sync_project.connectors.mysql.concealing import with_labels
from sync_project.connectors.mysql.decoding.row_events import RowDecoder
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.connectors.mysql.native import Ancestor, NativeSchema, native_of
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.merge_tables import overlapping_tables
from sync_project.connectors.mysql.source.position import BinlogPosition
from sync_project.interfaces.source import Cursor
from sync_project.model.changes import Commit
from sync_project.model.errors import BusyError
from sync_project.model.schema import SourceSchema, TableName


class Tracker:
    """`definitions` has the task's own table and every table whose changes can cascade down to it."""

    def __init__(self, server: Server, cursor: Cursor) -> None:
        assert isinstance(cursor.position, BinlogPosition)
        native = native_of(cursor.schema)
        self.task = cursor.task
        self.table = cursor.table
        self.position = cursor.position
        self.stamped = cursor.stamped
        self.definitions: dict[TableName, TableDefinition | None] = {
            cursor.table: with_labels(native.definition, cursor.schema_key),
            **{ancestor.table: ancestor.definition for ancestor in native.ancestors},
        }
        # A schema that an earlier release stored lists none.
        try:
            self.overlapping = native.overlapping or overlapping_tables(server, self.table, native.definition)
        except BusyError as error:
            error.task = self.task
            raise
        self.pending: list[bytes] = []
        self.commits: list[Commit] = []  # that of each pending event, if it is stamped
        self.decoder: RowDecoder | None = None
        self.layout = b""  # the table map that the decoder was made for
        self.stopped = False

    @property
    def definition(self) -> TableDefinition:
        definition = self.definitions[self.table]
        assert definition is not None
        return definition

    @property
    def schema(self) -> SourceSchema:
        ancestors = (Ancestor(*pair) for pair in sorted(self.definitions.items()) if pair[0] != self.table)
        return NativeSchema(self.definition, tuple(ancestors), self.overlapping).to_source_schema()


def layout_of(table_map: bytes) -> bytes:
    """A table map without what changes while the table does not: its header, table ID and flags."""
    return table_map[events.BODY + 8 :]


def decoder_for(server: Server, definition: TableDefinition, table_map: bytes) -> RowDecoder:
    return RowDecoder(
        definition, table_map, server.charsets, mariadb=server.mariadb, hidden_keys=server.adds_hidden_keys
    )
