"""Rows in Arrow, the one form in which data moves."""

import base64
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.schema import Column, TableSchema
from sync_project.model.types import DataType, Kind
from sync_project.model.zero_dates import as_python

_FIXED_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.TINYINT: pa.int8(),
    Kind.SMALLINT: pa.int16(),
    Kind.INT: pa.int32(),
    Kind.BIGINT: pa.int64(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.BITS: pa.uint64(),
    Kind.VARCHAR: pa.large_string(),
    Kind.TEXT: pa.large_string(),
    Kind.JSON: pa.large_string(),
    Kind.BINARY: pa.large_binary(),
    Kind.GEOMETRY: pa.large_binary(),  # EWKB
    Kind.DATE: pa.date32(),
    Kind.DATETIME: pa.timestamp("us"),
    Kind.INSTANT: pa.timestamp("us", "UTC"),
    Kind.DURATION: pa.duration("us"),
}


def arrow_type(data_type: DataType) -> pa.DataType:
    if data_type.kind is Kind.DECIMAL:
        decimal = pa.decimal128 if data_type.length <= 38 else pa.decimal256
        return decimal(data_type.length, data_type.scale)
    return _FIXED_TYPES[data_type.kind]


@dataclass(frozen=True)
class Rows:
    """Rows, and what had to be altered to hold them.

    `originals` has, for each column with altered values, the text of each value as the source holds it,
    row by row and null where nothing was altered. Zero dates are too common to keep: `zero_dates` counts them.
    """

    table: pa.Table
    originals: Mapping[str, pa.Array] = field(default_factory=dict)
    zero_dates: int = 0

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def size(self) -> int:
        """In bytes, with the originals. Arrow walks every buffer for this."""
        return int(self.table.nbytes + sum(values.nbytes for values in self.originals.values()))

    def parts(self, most_bytes: int, row_bytes: int = 0) -> Iterator["Rows"]:
        """In order. Only a single row can make a larger part. They have no count of zero dates.

        `row_bytes` is what each row takes beyond its values.
        """
        if self.size + row_bytes * len(self) <= most_bytes or len(self) <= 1:
            yield Rows(self.table, self.originals)
            return
        half = len(self) // 2
        for cut in (slice(half), slice(half, None)):
            originals = {name: values[cut] for name, values in self.originals.items()}
            yield from Rows(self.table[cut], originals).parts(most_bytes, row_bytes)

    def take(self, indices: pa.Array) -> "Rows":
        originals = {name: values.take(indices) for name, values in self.originals.items()}
        return Rows(self.table.take(indices), originals, self.zero_dates)

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        originals = {
            name: pa.concat_arrays(
                [p.originals.get(name, pa.nulls(len(p), pa.large_string())) for p in parts]
            )
            for name in {name for part in parts for name in part.originals}
        }
        table = pa.concat_tables([part.table for part in parts]).combine_chunks()
        return Rows(table, originals, sum(part.zero_dates for part in parts))

    def with_table(self, table: pa.Table) -> "Rows":
        """The same rows with other columns."""
        return Rows(table, self.originals, self.zero_dates)


def key_text(table: pa.Table, key: Sequence[str], index: int) -> str:
    """Names a row in a message. With no key, its first columns stand in."""
    names = [name for name in key if name in table.column_names] or table.column_names[:3]
    values = (as_python(table.column(name).slice(index, 1))[0] for name in names)
    return ", ".join(f"{name} = {_shown(value):.80}" for name, value in zip(names, values, strict=True))


def _shown(value: object) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return repr(value) if isinstance(value, str) else "NULL" if value is None else str(value)


def repeated(value: object, data_type: pa.DataType, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(value, data_type), count)


def as_type(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray:
    """The same values in a type that holds them."""
    wanted = arrow_type(data_type)
    if pa.types.is_boolean(values.type) and pa.types.is_decimal(wanted):
        values = values.cast(pa.int8())
    if pa.types.is_integer(values.type) and pa.types.is_decimal(wanted):
        values = values.cast(pa.decimal128(20, 0))  # Arrow goes by the integer's width, not by its values
    return values if values.type == wanted else values.cast(wanted)


def no_rows(columns: Iterable[Column]) -> pa.Table:
    return pa.schema([(column.name, arrow_type(column.type)) for column in columns]).empty_table()


def padded(table: pa.Table, schema: TableSchema) -> Rows:
    """With the schema's columns, of which those that it lacks are null."""
    have, count = set(table.column_names), table.num_rows
    columns = {
        c.name: table.column(c.name) if c.name in have else pa.nulls(count, arrow_type(c.type))
        for c in schema.columns
    }
    return Rows(pa.table(columns))


def row_numbers_by_key(keys: Sequence[pa.ChunkedArray], *aggregates: str) -> list[pa.Array]:
    """For each distinct key, an aggregate of the numbers of its rows: `min`, `max` or `list`."""
    names = [f"key{n}" for n in range(len(keys))]
    numbered = pa.table([*keys, pa.arange(0, len(keys[0]))], [*names, "n"])
    groups = numbered.group_by(names, use_threads=False).aggregate([("n", each) for each in aggregates])
    return [groups.column(f"n_{each}").combine_chunks() for each in aggregates]


def positions_in(rows: pa.Table, others: pa.Table) -> pa.Array:
    """For each row, the number of one of `others` that equals it in their columns, or null."""
    count, key = len(others), others.column_names
    names = [f"key{n}" for n in range(len(key))]
    theirs = pa.table([*others.cast(rows.select(key).schema).columns, pa.arange(0, count)], [*names, "other"])
    numbered = pa.table([*map(rows.column, key), pa.arange(0, len(rows))], [*names, "n"])
    pairs = numbered.join(theirs, names, join_type="inner", use_threads=False)
    found = pc.index_in(pa.arange(0, len(rows)), pairs.column("n").combine_chunks())
    return pairs.column("other").combine_chunks().take(found)


def spooled(blocks: Iterable[pa.Table], columns: Iterable[Column]) -> Iterator[pa.Table]:
    """Reads all blocks into a file first, which frees the connection that they come from."""
    schema = no_rows(columns).schema
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for rows in blocks:
                writer.write_table(rows.cast(schema))
        file.seek(0)
        yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file) if len(batch))


def packed(rows: pa.Table) -> str:
    """A few rows as text, with their types."""
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, rows.schema) as writer:
        writer.write_table(rows)
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked(text: str) -> pa.Table:
    return pa.ipc.open_stream(base64.b64decode(text)).read_all()
