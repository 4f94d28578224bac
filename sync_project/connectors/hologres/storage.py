"""How names, types and values are stored in Hologres, so that nothing is lost.

What these functions return is in terms that the PostgreSQL connector can spell and send.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.spelling import clock_text, read_clock
from sync_project.connectors.postgres.encoding import printed, with_zero_dates, without_nul
from sync_project.connectors.postgres.names import fitted_column, suffixed
from sync_project.connectors.postgres.types import accepts, converted, read_type, type_sql
from sync_project.model.destination import Destination
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, arrow_type, as_type, key_text
from sync_project.model.schema import DELETED_AT, TableName, TableSchema
from sync_project.model.types import INTEGER_DIGITS, DataType, Kind

TEXT, _BIGINT, _TIMESTAMP = DataType(Kind.TEXT), DataType(Kind.BIGINT), DataType(Kind.DATETIME, scale=6)
_TEXTS = (Kind.VARCHAR, Kind.TEXT, Kind.JSON)
_KEY_KINDS = {*INTEGER_DIGITS, Kind.VARCHAR, Kind.TEXT, Kind.DATE}
_MOST_DIGITS, _BIGINT_DIGITS, _MOST_KEY_COLUMNS = 38, 18, 32


def stored_name(name: str) -> str:
    return suffixed(f"_{name}", name) if name.lower().startswith("hg_") else fitted_column(name)


def stored_type(data_type: DataType, *, in_key: bool) -> DataType:
    kind = data_type.kind
    if kind is Kind.BITS:
        return stored_type(_BIGINT if data_type.length < 64 else DataType(Kind.DECIMAL, 20), in_key=in_key)
    if in_key and kind is Kind.DECIMAL and not data_type.scale and data_type.length <= _BIGINT_DIGITS:
        return _BIGINT
    too_long = kind is Kind.DECIMAL and data_type.length > _MOST_DIGITS
    if too_long or kind in (Kind.JSON, Kind.DURATION) or (in_key and kind not in _KEY_KINDS):
        return TEXT
    # A timestamptz holds only milliseconds.
    return _TIMESTAMP if kind is Kind.INSTANT and data_type.scale > 3 else data_type


@lru_cache(maxsize=4096)
def stored_layout(layout: TableSchema) -> TableSchema:
    """Its key still lacks the partition column: see `with_primary_key`."""
    columns = []
    for column in layout.columns:
        name, partitions = column.name, column.name in layout.partitioned_by
        data_type = stored_type(column.type, in_key=partitions or name in layout.key)
        if partitions and data_type.kind is Kind.BOOLEAN:
            data_type = _BIGINT
        elif name == DELETED_AT and name in layout.volatile:
            data_type = DataType(Kind.INSTANT, scale=3)
        columns.append(replace(column, name=stored_name(name), type=data_type))
    key, partitioned_by = (tuple(map(stored_name, names)) for names in (layout.key, layout.partitioned_by))
    return TableSchema(tuple(columns), key, layout.comment, (), layout.volatile, partitioned_by)


def layout_in(types: Mapping[str, str], layout: TableSchema) -> TableSchema:
    """The stored layout in a table that has these types, which may be those of `partition_types`."""
    stored = stored_layout(layout)
    actual = {name: read_type(types.get(name, "")) for name in partition_types(stored)}
    fitting = {name: found for name, found in actual.items() if found and found in (DataType(Kind.INT), TEXT)}
    return replace(
        stored, columns=tuple(replace(c, type=fitting.get(c.name, c.type)) for c in stored.columns)
    )


def partition_types(stored: TableSchema, *, fits: bool = True) -> dict[str, str]:
    """Of numbers, Hologres partitions only by integer. So a column whose values do not all fit that is text."""
    numbers = (name for name in stored.partitioned_by if stored.column(name).type.kind in INTEGER_DIGITS)
    return dict.fromkeys(numbers, "integer" if fits else "text")


def with_primary_key(layout: TableSchema) -> TableSchema:
    key = tuple(dict.fromkeys((*layout.key, *layout.partitioned_by))) if layout.key else ()
    return replace(layout, key=key)


def check_storable(table: TableName, layout: TableSchema) -> None:
    if len(layout.partitioned_by) > 1:
        raise TableError(
            f"Hologres cannot partition {table} by several columns.", "Name one in PARTITIONED BY."
        )
    if len(with_primary_key(layout).key) > _MOST_KEY_COLUMNS:
        raise TableError(
            f"The key of {table} has more than {_MOST_KEY_COLUMNS} columns.", "Use a shorter key."
        )


def stored_destination(into: Destination) -> Destination:
    if not into.layout.key:
        raise TableError(
            f"{into.table} would have no key, and without one a write to Hologres cannot safely be repeated.",
            "Give the source table a primary key or a unique index over NOT NULL columns, "
            "or leave it out with EXCLUDING TABLE.",
        )
    check_storable(into.table, into.layout)
    layout = stored_layout(into.layout)
    own = tuple(layout.column(stored_name(name)) for name in into.schema.names)
    within = into.within.map(lambda bound: stored_rows(Rows(bound), into.layout).table)
    return replace(into, layout=layout, schema=replace(layout, columns=own), within=within)


def stored_rows(rows: Rows, layout: TableSchema) -> Rows:
    stored, columns = stored_layout(layout), {}
    for name, values in zip(rows.table.column_names, rows.table.columns, strict=True):
        if name in layout.partitioned_by and values.null_count:
            row = key_text(rows.table.filter(pc.is_null(values)), layout.key, 0)
            raise TableError(
                f"The row with {row} has NULL in {name}, and Hologres has no partition for NULL.",
                "Give it a value at the source, or partition by another column.",
            )
        data_type, place = layout.column(name).type, stored.column(stored_name(name))
        columns[place.name] = _stored_values(as_type(values, data_type), data_type, place.type)
    originals = {stored_name(name): values for name, values in rows.originals.items()}
    return without_nul(Rows(pa.table(columns), originals, rows.zero_dates), stored)


def restored(table: pa.Table, names: tuple[str, ...], layout: TableSchema) -> pa.Table:
    """Stored columns, in the names and types that they came with."""
    pairs = zip(names, table.columns, strict=True)
    return pa.table({name: _restored_values(values, layout.column(name).type) for name, values in pairs})


def takes(actual: str, stored: DataType) -> bool:
    """Whether a column that is there takes what we send for this type, and loses nothing."""
    return accepts(actual, stored) or (stored.kind is Kind.INSTANT and actual == type_sql(_TIMESTAMP))


def changes_spelling(old: DataType, new: DataType, stored: DataType) -> bool:
    """Whether a value that is stored as text reads differently under its new type."""
    if stored != TEXT or new.kind in _TEXTS:
        return False
    return old.kind is not new.kind or (new.kind is Kind.DECIMAL and old.scale != new.scale)


def conversion_sql(value: str, actual: str, data_type: DataType, wanted: str) -> str:
    """From a column of type `actual` to one of type `wanted` that stores `data_type`. Safe to apply twice."""
    old, new = read_type(actual), read_type(wanted)
    if new == TEXT and data_type.kind is Kind.DECIMAL:
        text = f"{value}::integer::text" if actual == "boolean" else f"{value}::text"
        fraction = f" || '.' || rpad(split_part({text}, '.', 2), {data_type.scale}, '0')"
        pads = f"length(split_part({text}, '.', 2)) < {data_type.scale}"
        return f"CASE WHEN {pads} THEN split_part({text}, '.', 1){fraction} ELSE {text} END"
    if new == TEXT and old and old.kind is Kind.DATE and data_type.kind is Kind.DATETIME:
        return f"({value}::text || ' 00:00:00.000000')"
    if new == TEXT and actual.startswith("timestamp") and data_type.kind in (Kind.DATETIME, Kind.INSTANT):
        # As a key that comes by the log is spelt. Hologres's to_char covers only the years 1925 to 2282.
        text = f"{value}::timestamp::text"
        padded = f"WHEN length({text}) > 19 THEN rpad({text}, 26, '0')"
        return f"CASE WHEN length({text}) = 19 THEN {text} || '.000000' {padded} ELSE {text} END"
    if new == TEXT and actual == "boolean" and data_type.kind is Kind.BOOLEAN:
        return f"{value}::integer::text"
    if actual == wanted:
        return value
    if old and new and new.holds(old):
        return converted(value, old, new)
    # A cast to varchar(n) would cut text short, where an assignment fails.
    return f"{value}::text" if new and new.kind is Kind.VARCHAR else f"{value}::text::{wanted}"


def _stored_values(
    values: pa.ChunkedArray, data_type: DataType, stored: DataType
) -> pa.ChunkedArray | pa.Array:
    if stored != TEXT or data_type.kind in _TEXTS:
        return as_type(values, stored)
    if data_type.kind is Kind.DURATION:
        return pa.array((None if v is None else clock_text(v) for v in values.to_pylist()), pa.large_string())
    if data_type.kind is Kind.BITS:
        return values.cast(pa.large_string())
    texts = printed(values, data_type)
    if data_type.kind is Kind.DECIMAL and pc.any(pc.match_substring(texts, "E")).as_py():
        return pa.array((None if v is None else f"{v:f}" for v in values.to_pylist()), pa.large_string())
    return texts


def _restored_values(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray | pa.Array:
    if values.type != pa.large_string():
        return as_type(values, data_type)
    match data_type.kind:
        case Kind.BINARY | Kind.GEOMETRY:
            return pa.array((v and bytes.fromhex(v[2:]) for v in values.to_pylist()), pa.large_binary())
        case Kind.DURATION:
            return pa.array((v and read_clock(v) for v in values.to_pylist()), arrow_type(data_type))
        case Kind.INSTANT:
            values = with_zero_dates(values, DataType(Kind.DATETIME)).cast(pa.timestamp("us"))
        case Kind.DATE | Kind.DATETIME:
            values = with_zero_dates(values, data_type)
    return values.cast(arrow_type(data_type))
