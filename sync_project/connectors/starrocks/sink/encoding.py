"""Arrow columns as the text that StarRocks reads and prints, and rows of such text as the JSON of a load.

JSON, since StarRocks's CSV cannot carry the text \\N. Every value is a string, which is read exactly.
"""

import bisect
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.common.spelling import clock_texts, hex_digits, joined, read_clock
from sync_project.connectors.starrocks.types import repeats_hours
from sync_project.model.rows import Rows, arrow_type
from sync_project.model.types import DataType, Kind
from sync_project.model.zones import zone_named

TEXT = pa.large_string()
_NEEDS_NO_ESCAPE = bytes(byte for byte in range(32, 256) if byte not in b'"\\')
_MOST_BODY_BYTES = 90 << 20  # a backend holds a whole body in memory
_SPELT_BYTES = 4 << 20  # at once, since spelling makes several copies


@dataclass(frozen=True)
class Body:
    data: memoryview
    rows: int


def printed(column: pa.ChunkedArray, data_type: DataType, *, in_key: bool, zone: str) -> pa.Array:
    """What is stored as text reads the same however its type is widened later, since keys are compared so."""
    values = column.combine_chunks()
    match data_type.kind:
        case Kind.BOOLEAN:
            values = values.cast(pa.int8())
        case Kind.FLOAT:
            values = values.cast(pa.float64())  # rounded to few digits, the largest one would be out of range
        case Kind.DECIMAL if data_type.scale > 6 or (in_key and data_type.scale):
            return _plain_decimals(values, data_type)
        case Kind.INSTANT if in_key and repeats_hours(zone):
            return pc.strftime(values.cast(pa.timestamp("us", zone)), "%Y-%m-%d %H:%M:%S%z").cast(TEXT)
        case Kind.INSTANT if repeats_hours(zone):
            values = pc.local_timestamp(values.cast(pa.timestamp("us", zone)))
        case Kind.INSTANT:
            values = pc.add(values.cast(pa.timestamp("us")), _offset(zone))
        case Kind.DURATION:
            return pc.ascii_rtrim(pc.ascii_rtrim(clock_texts(column), "0"), ".")
        case Kind.BINARY | Kind.GEOMETRY:
            return hex_digits(values)
    return values.cast(TEXT)


def parsed(texts: Sequence[str | None], data_type: DataType, *, in_key: bool, zone: str) -> pa.Array:
    """Reverses `printed`. Of two instants that print alike, it returns the earlier."""
    values, wanted = pa.array(texts, TEXT), arrow_type(data_type)
    match data_type.kind:
        case Kind.BOOLEAN:
            values = values.cast(pa.int8())
        case Kind.INSTANT if not repeats_hours(zone):
            values = pc.subtract(values.cast(pa.timestamp("us")), _offset(zone))
        case Kind.INSTANT if not in_key:
            values = pc.assume_timezone(values.cast(pa.timestamp("us")), zone, ambiguous="earliest")
        case Kind.DURATION:
            return pa.array([None if text is None else read_clock(text) for text in texts], wanted)
        case Kind.BINARY | Kind.GEOMETRY:
            return pa.array([None if text is None else bytes.fromhex(text) for text in texts], wanted)
    return values.cast(wanted)


def bodies(
    texts: pa.Table, max_rows: int, max_bytes: int, json_columns: Collection[str] = ()
) -> Iterator[Body]:
    """One JSON object a line. A body holds at least one row, however long. `json_columns` hold valid JSON."""
    max_bytes, names = min(max_bytes, _MOST_BODY_BYTES), len(json.dumps(texts.column_names))
    data, rows = bytearray(), 0
    for part in Rows(texts).parts(_SPELT_BYTES, row_bytes=names):
        lines = _lines(part.table, json_columns)
        _, offsets, spelt = lines.buffers()
        ends, first = memoryview(offsets).cast("B").cast("q")[: len(lines) + 1], 0
        while first < len(lines):
            fitting = bisect.bisect_right(ends, ends[first] + max_bytes - len(data)) - 1
            last = min(max(fitting, first + (rows == 0)), first + max_rows - rows)
            data += memoryview(spelt).cast("B")[ends[first] : ends[last]]
            rows, first = rows + last - first, last
            if first < len(lines):
                yield Body(memoryview(data), rows)
                data, rows = bytearray(), 0
    if rows:
        yield Body(memoryview(data), rows)


def _lines(texts: pa.Table, json_columns: Collection[str]) -> pa.Array:
    parts: list[pa.Array | str] = []
    between = "{"
    for name, column in zip(texts.column_names, texts.columns, strict=True):
        values = column.combine_chunks() if name in json_columns else _escaped(column.combine_chunks())
        between += json.dumps(name, ensure_ascii=False) + ":"
        if name in json_columns:  # in quotes, a document would be stored as one JSON string
            parts += [between, values.fill_null("null")]
            between = ","
        elif values.null_count:
            parts += [between, joined('"', values, '"').fill_null("null")]
            between = ","
        else:
            parts += [between + '"', values]
            between = '",'
    return joined(*parts, between.removesuffix(",") + "}\n")


def _escaped(values: pa.Array) -> pa.Array:
    data = values.buffers()[2]
    present = set(data.to_pybytes().translate(None, _NEEDS_NO_ESCAPE)) if data else set()
    for byte in sorted(present, reverse=True):  # the backslash first
        values = pc.replace_substring(values, chr(byte), json.dumps(chr(byte))[1:-1])
    return values


def _offset(zone: str) -> pa.Scalar:
    return pa.scalar(zone_named(zone).utcoffset(None), pa.duration("us"))


def _plain_decimals(values: pa.Array, data_type: DataType) -> pa.Array:
    """Prints no trailing zeros and no exponent, which Arrow would give to small values."""
    scale = data_type.scale
    unscaled = values.view(arrow_type(DataType(Kind.DECIMAL, data_type.length))).cast(TEXT)
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), scale + 1, "0")
    whole, fraction = pc.utf8_slice_codeunits(digits, 0, -scale), pc.utf8_slice_codeunits(digits, -scale)
    return joined(_sign(pc.starts_with(unscaled, "-")), whole, _point(fraction))


def _sign(negative: pa.Array) -> pa.Array:
    return pc.if_else(negative, pa.scalar("-", TEXT), pa.scalar("", TEXT))


def _point(fraction: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(joined(".", fraction), "0.")
