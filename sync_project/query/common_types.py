"""The common type of several values."""

from collections.abc import Sequence
from functools import reduce

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind, common_type
from sync_project.query.casts import cast, number
from sync_project.query.values import (
    BINARIES,
    BYTES,
    DOUBLE,
    FLOAT,
    INTEGERS,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    TEXT,
    TEXTS,
    Value,
    typed,
)


def _common(first: DataType, second: DataType) -> DataType:
    kinds = {first.kind, second.kind}
    if first == second:
        return first
    if kinds <= TEXTS:
        return common_type(first, second) or TEXT
    if kinds <= NUMBERS:
        if Kind.FLOAT in kinds and kinds & INTEGERS:
            return FLOAT
        found = common_type(first, second) or DOUBLE
        if found.length <= MOST_DIGITS:
            return found
        # A value that is too large fails instead of being rounded.
        return DataType(Kind.DECIMAL, MOST_DIGITS, found.scale)
    if kinds <= MOMENTS:
        kind = Kind.INSTANT if Kind.INSTANT in kinds else Kind.DATETIME
        return DataType(kind, scale=max(first.scale, second.scale))
    if kinds <= BINARIES:
        return BYTES
    if kinds == {Kind.DURATION}:
        return DataType(Kind.DURATION, scale=max(first.scale, second.scale))
    if kinds & TEXTS and (times := kinds & (MOMENTS | {Kind.DURATION})):
        kind = times.pop()
        return DataType(kind, scale=0 if kind is Kind.DATE else 6)
    raise TableError(f"{first} and {second} do not go together.", "Convert one of them with CAST.")


def unified(values: Sequence[Value], zone: str) -> list[Value]:
    values = [number(value) if value.kind is Kind.BITS else value for value in values]
    types = [value.type for value in values if not value.null]
    if not types:
        return list(values)
    common = reduce(_common, types)
    return [cast(value, common, zone) for value in values]


def merged(values: Sequence[Value], zone: str) -> list[Value]:
    """Unifies the results that an expression chooses from. Past 38 digits, Flink rounds the fractions."""
    exact = [value.type for value in values if not value.null and value.type.whole_digits is not None]
    room = MOST_DIGITS - max((each.whole_digits or 0 for each in exact), default=0)
    rounded = [
        typed(f"round({value}, {room})", value.type)
        if value.kind is Kind.DECIMAL and value.type.scale > room
        else value
        for value in values
    ]
    return unified(rounded, zone)
