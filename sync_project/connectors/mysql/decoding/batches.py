"""Finishes the kernel's batches by handling the rare cells that it has flagged."""

import json
import re
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.decoding._kernel import Batch, Status
from sync_project.connectors.mysql.decoding.formats import key_positions
from sync_project.connectors.mysql.decoding.json_diffs import apply_diffs
from sync_project.connectors.mysql.definition import TableDefinition
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows
from sync_project.model.zero_dates import as_python

_LONGEST_SHOWN_VALUE = 80
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_rows(batch: Batch, definition: TableDefinition) -> Rows:
    table = pa.Table.from_batches([pa.record_batch(batch)])
    notes = [note for note in batch.notes if definition.columns[note[1]].concealed != "excluded"]
    dates = {
        column: _date_texts(len(table), *buffers)
        for column, buffers in batch.impossible_dates.items()
        if definition.columns[column].concealed != "excluded"
    }
    if not notes and not dates:
        return Rows(table, {}, batch.zero_dates)

    key = key_positions(definition)
    for column in (column for column in dates if column in key):
        row = pc.index(pc.is_valid(dates[column]), True).as_py()
        shown = "" if definition.columns[column].concealed else f"{dates[column][row]}, "
        raise TableError(
            f"Key column `{table.field(column).name}` holds {shown}a date that no calendar "
            f"has, in {_name_row(table, definition, row, notes, dates)}.",
            "A key is never altered on its way, so give that row a real date at the source.",
        )
    originals: dict[int, list[str | None]] = defaultdict(lambda: [None] * len(table))
    texts: dict[int, list[str | None]] = {}
    for row, column, status, content in notes:
        if column not in texts:
            texts[column] = table.column(column).to_pylist()
        if status == Status.JSON_DIFF:
            texts[column][row] = apply_diffs(texts[column][row - 1], content)
        else:
            texts[column][row] = None if column in key else _with_surrogates(content)
            if texts[column][row] is None:
                raise TableError(
                    f"Column `{table.field(column).name}` holds text that is not valid Unicode, "
                    f"in {_name_row(table, definition, row, notes, dates)}.",
                    "Correct that value at the source.",
                )

    for row, column, _, _ in notes:
        text = texts[column][row]
        if text and _SURROGATE.search(text):  # Its original is kept in JSON's escapes, as that of a NUL is.
            is_json = definition.columns[column].type == "json"
            originals[column][row] = _SURROGATE.sub(_escape, text) if is_json else json.dumps(text)
            texts[column][row] = _SURROGATE.sub("\ufffd", text)
    for column, values in texts.items():
        table = table.set_column(column, table.field(column), pa.array(values, pa.large_string()))
    arrays = dates | {column: pa.array(kept, pa.large_string()) for column, kept in originals.items()}
    return Rows(table, {table.field(column).name: kept for column, kept in arrays.items()}, batch.zero_dates)


def _date_texts(count: int, offsets: bytes, data: bytes) -> pa.Array:
    buffers = [pa.py_buffer(offsets), pa.py_buffer(data)]
    is_date = pc.not_equal(pa.Array.from_buffers(pa.large_string(), count, [None, *buffers]), "")
    return pa.Array.from_buffers(pa.large_string(), count, [is_date.buffers()[1], *buffers])


def _with_surrogates(content: bytes) -> str | None:
    """MySQL stores surrogate halves as if they were characters. None if more than that is wrong."""
    try:
        return content.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return None


def _escape(half: re.Match[str]) -> str:
    return f"\\u{ord(half[0]):04x}"


def _name_row(
    table: pa.Table,
    definition: TableDefinition,
    row: int,
    notes: list[tuple[int, int, int, bytes]],
    dates: dict[int, pa.Array],
) -> str:
    noted = {column: texts[row].as_py() for column, texts in dates.items() if texts[row].is_valid}
    noted |= {column: content for noted_row, column, _, content in notes if noted_row == row}
    parts, key = [], key_positions(definition)
    for column in key or range(min(table.num_columns, 3)):
        value = noted.get(column, as_python(table.column(column).slice(row, 1))[0])
        if value is None and key and row:  # a minimal after image leaves the key to its before image
            value = as_python(table.column(column).slice(row - 1, 1))[0]
        shown = f"({mark})" if (mark := definition.columns[column].concealed) else _show(value)
        parts.append(f"{table.field(column).name} = {shown}")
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
