"""Loads for a table that a user made, and that others may write too."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.starrocks.sink.encoding import TEXT
from sync_project.connectors.starrocks.sink.loading import Load
from sync_project.connectors.starrocks.sink.writing import as_load
from sync_project.connectors.starrocks.tables import Columns
from sync_project.model.destination import Destination
from sync_project.model.errors import DriftError, TableError
from sync_project.model.rows import key_text
from sync_project.model.schema import TableName, TableSchema
from sync_project.model.settings import Mutation

_FILLERS = {"DATE": "2000-01-01", "DATETIME": "2000-01-01 00:00:00"}


def check_insertable(table: TableName, existing: Columns, into: TableSchema) -> None:
    if not into.key:
        raise TableError(
            f"{table} is not a primary key table, and only in those can StarRocks change and delete single rows.",
            "Create it with PRIMARY KEY (...) in place of a duplicate, aggregate or unique key.",
        )
    for column in existing.values():
        is_written = into.find(column.name)
        if is_written and not column.type.is_plain:
            raise TableError(
                f"Column {column.name} of {table} is {column.type}, which an INSERT cannot fill.",
                "Leave it out of the INSERT's columns, or make it VARCHAR or JSON.",
            )
        if not (is_written or column.nullable or column.default is not None):
            raise TableError(  # StarRocks would give it a zero or an empty text
                f"Column {column.name} of {table} is NOT NULL and gets no value.",
                "Add it to the INSERT, or give it a default.",
            )


def result_loads(into: Destination, existing: Columns, rows: pa.Table, gone: pa.Array) -> Iterator[Load]:
    """The deletes, and then the upserts."""
    if set(map(str.lower, into.layout.key)) != {name for name, column in existing.items() if column.in_key}:
        raise DriftError(f"{into.table} is gone from the target, or has another key now.")
    if gone.true_count:
        yield _deletes(into, existing, rows.filter(gone))
    if gone.false_count:
        load = as_load(into, existing, rows.filter(pc.invert(gone)))
        documents = {c.name for c in existing.values() if c.type.name == "JSON"}
        documents.intersection_update(load.texts.column_names)
        for name in documents:
            _check_json(into, load.texts, name)
        partial = load.partial and into.mutation is not Mutation.REPLACE
        yield replace(load, partial=partial, json_columns=frozenset(documents))


def _deletes(into: Destination, existing: Columns, rows: pa.Table) -> Load:
    """Even a delete needs a value wherever NULL is refused. A partial load would need the sort key too."""
    layout = TableSchema(tuple(map(into.layout.column, into.layout.key)), into.layout.key)
    load = as_load(replace(into, layout=layout), existing, rows, pa.repeat(True, len(rows)))
    texts = load.texts
    for column in existing.values():
        if not (column.in_key or column.nullable or column.default is not None):
            filler = pa.scalar(_FILLERS.get(column.type.name, "0"), TEXT)
            texts = texts.add_column(len(layout.key), column.name, pa.repeat(filler, len(rows)))
    return replace(load, texts=texts, partial=False)


def _check_json(into: Destination, texts: pa.Table, name: str) -> None:
    """A document goes into the body as it is, so anything else could break the rows around it."""
    for index, text in enumerate(texts.column(name).to_pylist()):
        try:
            json.loads("null" if text is None else text, parse_constant=int)
        except (ValueError, RecursionError):
            row = key_text(texts, into.layout.key, index)
            raise TableError(f"The row with {row} has no valid JSON for {name} of {into.table}.") from None
