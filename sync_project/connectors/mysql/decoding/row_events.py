"""Rows from the binlog."""

from collections.abc import Sequence
from itertools import compress

import pyarrow as pa

from sync_project.connectors.mysql.decoding._kernel import Batch, count_images, decode_events, measure_events
from sync_project.connectors.mysql.decoding.batches import to_rows
from sync_project.connectors.mysql.decoding.charsets import Charsets
from sync_project.connectors.mysql.decoding.errors import DecodeError
from sync_project.connectors.mysql.decoding.formats import build_layout
from sync_project.connectors.mysql.decoding.images import Images, Operation
from sync_project.connectors.mysql.decoding.matching import match_formats
from sync_project.connectors.mysql.decoding.table_map import read_table_map
from sync_project.connectors.mysql.decoding.versioning import as_logged, current_images
from sync_project.connectors.mysql.definition import TableDefinition

_RUN_BYTES_A_COLUMN = 512  # what the objects of a run take, however few its rows


class RowDecoder:
    """Decodes one table's rows events. Events come with their header and without their checksum.

    Raises SchemaMismatchError if the table map is not that of `definition`. The table id plays no part,
    so one decoder serves every table map that differs from this one in nothing else.
    """

    def __init__(
        self,
        definition: TableDefinition,
        table_map_event: bytes,
        charsets: Charsets,
        *,
        mariadb: bool,
        hidden_keys: bool = False,
    ) -> None:
        self._definition, self._logged = definition, as_logged(definition)
        formats = match_formats(
            self._logged, read_table_map(table_map_event), charsets, mariadb=mariadb, hidden_keys=hidden_keys
        )
        self._layout = build_layout(self._logged, formats)
        self._last_shape: object = None

    def decoded_size(self, events: Sequence[bytes]) -> int:
        """About how many bytes these events add to those before them, once they are decoded."""
        try:
            size, runs, self._last_shape = measure_events(self._layout, events, self._last_shape)
        except DecodeError:  # Decoding will report it.
            return 0
        return size + runs * _RUN_BYTES_A_COLUMN * len(self._logged.columns)

    def image_counts(self, events: Sequence[bytes]) -> list[int]:
        return [count_images(self._layout, event) for event in events]

    def decode(self, events: Sequence[bytes], operation: Operation = "mixed") -> list[Images]:
        """If the events are known to be of one `operation`, no run is `mixed`."""
        runs = [
            self._images(batch, shape, operation)
            for batch, shape in decode_events(self._layout, events)
            if batch
        ]
        if self._definition.versioned:
            return [images for run in runs for images in current_images(run, self._definition)]
        return runs

    def _images(
        self, batch: Batch, shape: tuple[bytes | None, bytes | None] | None, operation: Operation
    ) -> Images:
        rows = to_rows(batch, self._logged)
        flags = pa.Array.from_buffers(pa.bool_(), len(batch), [None, pa.py_buffer(batch.after)])
        if shape is None:
            return Images(rows, flags, operation)
        before, after = shape
        operation = "insert" if before is None else "delete" if after is None else "update"
        return Images(rows, flags, operation, self._names(before), self._names(after))

    def _names(self, present: bytes | None) -> tuple[str, ...] | None:
        if present is None or all(present):
            return None
        return tuple(column.name for column in compress(self._logged.columns, present))
