"""Values as MySQL prints them, with times in UTC."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.rows import arrow_type, as_type
from sync_project.model.types import DataType, Kind, common_type

_TEXT = pa.large_string()
_FLOAT_DIGITS = 15
BYTE_KINDS = (Kind.BINARY, Kind.GEOMETRY)


def as_text(values: pa.ChunkedArray, data_type: DataType) -> pa.ChunkedArray:
    """Bytes stay bytes."""
    fraction = data_type.scale and data_type.scale + 1
    match data_type.kind:
        case Kind.BINARY | Kind.GEOMETRY:
            return values
        case Kind.BOOLEAN:
            return values.cast(pa.int8()).cast(_TEXT)
        case Kind.DECIMAL:  # Arrow gives small ones an exponent.
            return pa.chunked_array([[v if v is None else f"{v:f}" for v in values.to_pylist()]], _TEXT)
        case Kind.FLOAT | Kind.DOUBLE:
            shortest = values.cast(_TEXT).to_pylist()
            return pa.chunked_array([[text and _float_text(text) for text in shortest]], _TEXT)
        case Kind.DATE:
            return _with_zero_dates(values.cast(_TEXT))
        case Kind.DATETIME | Kind.INSTANT:
            texts = _with_zero_dates(values.cast(pa.timestamp("us")).cast(_TEXT))
            return pc.utf8_slice_codeunits(texts, 0, len("0000-00-00 00:00:00") + fraction)
        case Kind.DURATION:
            numbers = values.cast(pa.int64()).to_pylist()
            return pa.chunked_array([[n if n is None else _clock(n, fraction) for n in numbers]], _TEXT)
    return values.cast(_TEXT)


def holding_type(first: DataType, second: DataType) -> DataType:
    """A type to which `converted` takes the values of both, with nothing lost."""
    common = common_type(first, second)
    if common and not (common.kind is Kind.DECIMAL and common.length > 76):
        return common
    return DataType(Kind.BINARY if first.kind in BYTE_KINDS or second.kind in BYTE_KINDS else Kind.TEXT)


def converted(values: pa.ChunkedArray, old: DataType, new: DataType) -> pa.ChunkedArray:
    if common_type(old, new) is None and new.kind in (Kind.TEXT, Kind.BINARY):
        return as_text(values, old).cast(arrow_type(new))
    return as_type(values, new)


def _float_text(shortest: str) -> str:
    """MySQL spells more numbers out than Arrow does."""
    number = Decimal(shortest)
    exponent, has_fraction = number.adjusted(), number != number.to_integral_value()
    is_spelt_out = exponent >= -_FLOAT_DIGITS and (exponent < _FLOAT_DIGITS or has_fraction)
    return f"{number:f}" if is_spelt_out else shortest.replace("e+", "e")


def _with_zero_dates(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(texts, "0000-01-01", "0000-00-00")


def _clock(microseconds: int, fraction: int) -> str:
    seconds, rest = divmod(abs(microseconds), 1_000_000)
    clock = f"{'-' * (microseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return clock + f".{rest:06}"[:fraction]
