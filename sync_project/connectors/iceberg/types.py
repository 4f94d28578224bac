"""Column types and values, to Iceberg's and back."""

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as iceberg
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.types import IcebergType

from sync_project.connectors.common.spelling import clock_texts
from sync_project.model.rows import arrow_type, as_type
from sync_project.model.types import DataType, Kind

_TYPES: dict[Kind, IcebergType] = {
    Kind.BOOLEAN: iceberg.BooleanType(),
    **dict.fromkeys((Kind.TINYINT, Kind.SMALLINT, Kind.INT), iceberg.IntegerType()),
    Kind.BIGINT: iceberg.LongType(),
    Kind.FLOAT: iceberg.FloatType(),
    Kind.DOUBLE: iceberg.DoubleType(),
    # Iceberg's time is one of the day, and MySQL's may be negative or 838 hours long.
    **dict.fromkeys((Kind.DURATION, Kind.JSON, Kind.VARCHAR, Kind.TEXT), iceberg.StringType()),
    **dict.fromkeys((Kind.GEOMETRY, Kind.BINARY), iceberg.BinaryType()),
    Kind.DATE: iceberg.DateType(),
    Kind.DATETIME: iceberg.TimestampType(),
    Kind.INSTANT: iceberg.TimestamptzType(),
}
_KINDS = {stored: kind for kind, stored in _TYPES.items()}  # the last of each group holds the others
_TEXT = pa.large_string()


def stored_type(data_type: DataType) -> IcebergType:
    if data_type.kind is Kind.DECIMAL:
        fits = data_type.length <= 38
        return iceberg.DecimalType(data_type.length, data_type.scale) if fits else iceberg.StringType()
    if data_type.kind is Kind.BITS:
        return iceberg.LongType() if 0 < data_type.length < 64 else iceberg.DecimalType(20, 0)
    return _TYPES[data_type.kind]


def read_type(stored: IcebergType) -> DataType:
    if isinstance(stored, iceberg.DecimalType):
        return DataType(Kind.DECIMAL, stored.precision, stored.scale)
    kind = _KINDS.get(stored, Kind.TEXT)
    return DataType(kind, scale=6 * (kind in (Kind.DATETIME, Kind.INSTANT)))


def stored_arrow_type(stored: IcebergType) -> pa.DataType:
    ours = read_type(stored)
    return arrow_type(ours) if stored_type(ours) == stored else schema_to_pyarrow(stored)


def accepts(stored: IcebergType, wanted: DataType) -> bool:
    """Whether a column of this type, which may be a user's choice, loses nothing of `wanted`."""
    ours = read_type(stored)
    return stored == stored_type(wanted) or (stored_type(ours) == stored and ours.holds(wanted))


def promotes(old: IcebergType, new: IcebergType) -> bool:
    """Whether files that have the old type can be read as the new one."""
    if isinstance(old, iceberg.DecimalType) and isinstance(new, iceberg.DecimalType):
        return old.scale == new.scale and old.precision <= new.precision
    return old == new or (str(old), str(new)) in (("int", "long"), ("float", "double"))


def encoded(values: pa.ChunkedArray, data_type: DataType, stored: IcebergType) -> pa.ChunkedArray:
    values = as_type(values, data_type)
    if data_type.kind is Kind.DURATION:
        return pa.chunked_array([clock_texts(values)])
    if data_type.kind is Kind.DECIMAL and isinstance(stored, iceberg.StringType):
        return pa.chunked_array([[None if v is None else f"{v:f}" for v in values.to_pylist()]], _TEXT)
    return as_type(values, read_type(stored))


def decoded(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray:
    if data_type.kind is not Kind.DURATION:
        return as_type(values, data_type)
    parts = pc.extract_regex(values, r"(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d)\.(?P<u>\d{6})")
    total = pa.scalar(0)
    for index, unit in enumerate((3_600_000_000, 60_000_000, 1_000_000, 1)):
        total = pc.add(total, pc.multiply(pc.struct_field(parts, index).cast(pa.int64()), unit))
    return pc.if_else(pc.starts_with(values, "-"), pc.negate(total), total).cast(pa.duration("us"))


def converted(values: pa.ChunkedArray, old: DataType, new: DataType) -> pa.ChunkedArray:
    """From one stored type to another. A value that does not fit becomes null."""
    stored = stored_type(new)
    try:
        return encoded(decoded(values, old), new, stored)
    except pa.ArrowException:
        if len(values) <= 1:
            return pa.chunked_array([pa.nulls(len(values), stored_arrow_type(stored))])
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return pa.chunked_array([chunk for half in halves for chunk in converted(half, old, new).chunks])


def as_numbers(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates and times as Iceberg's metadata has them."""
    if pa.types.is_temporal(values.type):
        return values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return values
