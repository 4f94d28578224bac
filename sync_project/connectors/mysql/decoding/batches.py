"""Finishes the kernel's batches by handling the rare cells that it has flagged."""

from collections import defaultdict

import pyarrow as pa

from sync_project.connectors.mysql.decoding._kernel import Batch, Status
from sync_project.connectors.mysql.decoding.formats import key_positions
from sync_project.connectors.mysql.decoding.json_diffs import apply_diffs
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows

_LONGEST_SHOWN_VALUE = 80


def to_rows(batch: Batch, definition: TableDefinition) -> Rows:
    table = pa.Table.from_batches([pa.record_batch(batch)])
    notes = batch.notes
    if not notes:
        return Rows(table, {}, batch.zero_dates)

    key = key_positions(definition)
    originals: dict[int, list[str | None]] = defaultdict(lambda: [None] * len(table))
    documents: dict[int, list[str | None]] = {}
    for row, column, status, content in notes:
        if status == Status.JSON_DIFF:
            if column not in documents:
                documents[column] = table.column(column).to_pylist()
            documents[column][row] = apply_diffs(documents[column][row - 1], content)
        elif status == Status.INVALID_TEXT:
            raise TableError(
                f"Column `{table.field(column).name}` holds text that is not valid Unicode, "
                f"in {_name_row(table, key, row, notes)}.",
                "Correct that value at the source.",
            )
        elif column in key:
            raise TableError(
                f"Key column `{table.field(column).name}` holds {content.decode()}, a date that no calendar "
                f"has, in {_name_row(table, key, row, notes)}.",
                "A key is never altered on its way, so give that row a real date at the source.",
            )
        else:
            originals[column][row] = content.decode()

    for column, texts in documents.items():
        table = table.set_column(column, table.field(column), pa.array(texts, pa.large_string()))
    arrays = {
        table.field(column).name: pa.array(texts, pa.large_string()) for column, texts in originals.items()
    }
    return Rows(table, arrays, batch.zero_dates)


def _name_row(table: pa.Table, key: list[int], row: int, notes: list[tuple[int, int, int, bytes]]) -> str:
    noted = {
        column: content.decode() if status in (Status.ZERO_DATE, Status.IMPOSSIBLE_DATE) else content
        for noted_row, column, status, content in notes
        if noted_row == row
    }
    parts = []
    for column in key or range(min(table.num_columns, 3)):
        value = noted.get(column, table.column(column)[row].as_py())
        if value is None and key and row:  # a minimal after image leaves the key to its before image
            value = table.column(column)[row - 1].as_py()
        parts.append(f"{table.field(column).name} = {_show(value)}")
    return f"{'the' if key else 'a'} row with {', '.join(parts)}"


def _show(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bytes():
            return "0x" + value[: _LONGEST_SHOWN_VALUE // 2].hex().upper()
        case str():
            return repr(value[:_LONGEST_SHOWN_VALUE])
        case _:
            return str(value)
