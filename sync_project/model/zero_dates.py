"""The zero date in a key, where it cannot become NULL.

In Arrow it is the first moment of year 0, which is no other value's and stays the same from DATE to DATETIME.
Python has no such year, so values that may come from a key go through `as_python` and `as_arrow`.
"""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

ZERO_DATE = "0000-00-00"
_DAYS = -719_528


def is_dated(data_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_date32(data_type) or (pa.types.is_timestamp(data_type) and data_type.unit == "us")
    )


def zero_date(data_type: pa.DataType) -> pa.Scalar:
    return pa.scalar(_DAYS if pa.types.is_date32(data_type) else _DAYS * 86_400_000_000, data_type)


def zero_dates_in(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """A mask, or None if there is no zero date."""
    if not is_dated(values.type):
        return None
    found = pc.equal(values, zero_date(values.type))
    return found if pc.any(found).as_py() else None


def to_infinity(values: pa.ChunkedArray, day: int, microsecond: int) -> pa.ChunkedArray:
    """Gives zero dates the number that a target reads as -infinity."""
    found = zero_dates_in(values)
    return values if found is None else pc.if_else(found, _number(values.type, day, microsecond), values)


def from_infinity(values: pa.ChunkedArray, day: int, microsecond: int) -> pa.ChunkedArray:
    if not is_dated(values.type):
        return values
    found = pc.equal(values, _number(values.type, day, microsecond))
    return pc.if_else(found, zero_date(values.type), values) if pc.any(found).as_py() else values


def as_python(values: pa.ChunkedArray) -> list[Any]:
    """A zero date is `ZERO_DATE`."""
    found = zero_dates_in(values)
    if found is None:
        return list(values.to_pylist())
    pairs = zip(found.to_pylist(), pc.if_else(found, None, values).to_pylist(), strict=True)
    return [ZERO_DATE if is_zero else value for is_zero, value in pairs]


def as_arrow(values: Iterable[object], data_type: pa.DataType) -> pa.Array:
    if is_dated(data_type):
        zero = zero_date(data_type).value
        values = (zero if isinstance(v, str) and not v.strip("0-:. ") else v for v in values)
    return pa.array(list(values), data_type)


def _number(data_type: pa.DataType, day: int, microsecond: int) -> pa.Scalar:
    return pa.scalar(day if pa.types.is_date32(data_type) else microsecond, data_type)
