"""Puts outputs into the types of the table that receives them."""

import json
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.model.errors import TableError
from sync_project.model.rows import arrow_type, as_type
from sync_project.model.schema import Column
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast
from sync_project.query.evaluation import Frame, first_failure
from sync_project.query.scope import Expression
from sync_project.query.values import BINARIES, FLOATS, INTEGERS, MOMENTS, NUMBERS, TEXTS, TINYINT, Value

_WIDEST = 76
_FLAGS = INTEGERS | {Kind.BOOLEAN, Kind.BITS}
_TIMES = MOMENTS | {Kind.DURATION}
_FAMILIES = (NUMBERS - {Kind.BOOLEAN}, _FLAGS, TEXTS, BINARIES, MOMENTS, {Kind.DURATION})


@dataclass(frozen=True)
class Output:
    expression: Expression
    column: Column

    @property
    def one_to_one(self) -> bool:
        """Whether different values are still different after conversion to the column's type."""
        have, wanted = self.expression.type, self.column.type
        if wanted.holds(have):
            return True
        if {have.kind, wanted.kind} & FLOATS or wanted.kind is Kind.JSON:
            return False
        return wanted.scale >= have.scale

    def fitted(self, values: pa.ChunkedArray, frame: Frame) -> pa.ChunkedArray:
        have, wanted = self.expression.type, self.column.type
        if have == wanted:
            return values
        if (result := converted(values, have, wanted)) is not None:
            return result
        index = first_failure(
            len(values), lambda at, count: converted(values.slice(at, count), have, wanted) is None
        )
        raise TableError(
            f"The value {values[index].as_py()!s:.80} of {frame.row(index)} does not fit"
            f" the column {self.column.name}, which is {wanted}.",
            "Widen the column, or make the value fit in the query.",
            self.expression.node.place,
        )


def goes_into(value: Value, wanted: DataType) -> bool:
    """Whether it needs no CAST."""
    kinds = {value.kind, wanted.kind}
    spelled_time = value.literal is not None and value.kind in TEXTS and wanted.kind in _TIMES
    counted = value.kind in _FLAGS and wanted.kind in NUMBERS
    return value.null or spelled_time or counted or any(kinds <= family for family in _FAMILIES)


def output_into(expression: Expression, column: Column, zone: str) -> Output:
    value, have, wanted = expression.value, expression.type, column.type
    if not goes_into(value, wanted):
        raise TableError(
            f"The column {column.name} is {wanted}, and the query gives it {have}.",
            "Convert the value with CAST.",
            expression.node.place,
        )
    if wanted.kind is Kind.DECIMAL and wanted.length > _WIDEST:
        wanted = TINYINT if value.null or have.kind is Kind.BOOLEAN else have
        wanted = DataType(Kind.DECIMAL, 20) if wanted.kind is Kind.BITS else wanted
        column = replace(column, type=wanted)
    if value.null:
        narrow = TINYINT if wanted.kind is Kind.DECIMAL else wanted
        expression = replace(expression, value=cast(value, narrow, zone))
    elif wanted.kind in _TIMES and not wanted.holds(have):
        expression = replace(expression, value=cast(value, wanted, zone), slot=None)
    return Output(expression, column)


def converted(values: pa.ChunkedArray, have: DataType, wanted: DataType) -> pa.ChunkedArray | None:
    """Returns None if a value does not fit."""
    try:
        if wanted.kind in TEXTS | BINARIES:
            return values if _text_fits(values, have, wanted) else None
        if wanted.kind in _TIMES:
            return as_type(values, wanted)
        return _as_number(values, have, wanted)
    except ValueError:  # ArrowInvalid is a ValueError too.
        return None


def _no_json(constant: str) -> None:
    raise ValueError(constant)


def _text_fits(values: pa.ChunkedArray, have: DataType, wanted: DataType) -> bool:
    if wanted.kind is Kind.JSON and have.kind is not Kind.JSON:
        for text in values.drop_null().to_pylist():
            json.loads(text, parse_constant=_no_json, parse_int=str)
    if not wanted.length or 0 < have.length <= wanted.length:
        return True
    lengths = pc.utf8_length(values) if wanted.kind in TEXTS else pc.binary_length(values)
    return (pc.max(lengths).as_py() or 0) <= wanted.length


def _as_number(values: pa.ChunkedArray, have: DataType, wanted: DataType) -> pa.ChunkedArray | None:
    target = arrow_type(wanted)
    if have.kind is Kind.BOOLEAN:
        values = values.cast(pa.int8())
    if wanted.kind in (Kind.BOOLEAN, Kind.BITS):
        values = values.cast(pa.uint64())
        return None if (pc.max(values).as_py() or 0) >> (wanted.length or 1) else values.cast(target)
    if wanted.kind in FLOATS:
        # Casting through text gives the nearest possible value.
        result = (values.cast(pa.string()) if have.kind is Kind.DECIMAL else values).cast(target, safe=False)
        before = pc.sum(pc.is_inf(values)).as_py() if have.kind in FLOATS else 0
        return result if (pc.sum(pc.is_inf(result)).as_py() or 0) == (before or 0) else None
    if have.kind in FLOATS:
        return pc.trunc(values).cast(target) if wanted.kind in INTEGERS else _float_as_decimal(values, wanted)
    if have.scale > wanted.scale:
        mode = "towards_zero" if wanted.kind in INTEGERS else "half_towards_infinity"
        roomy = DataType(Kind.DECIMAL, min(_WIDEST, have.length + 1), have.scale)
        values = pc.round(as_type(values, roomy), wanted.scale, mode)
    return as_type(values, wanted)


def _float_as_decimal(values: pa.ChunkedArray, wanted: DataType) -> pa.ChunkedArray | None:
    """Flink rounds the digits as printed, where Arrow would round the binary fraction."""
    from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation

    if pc.any(pc.invert(pc.is_finite(values))).as_py():
        return None
    context, step = Context(wanted.length, ROUND_HALF_UP), Decimal(1).scaleb(-wanted.scale)
    try:
        texts = values.cast(pa.float64()).cast(pa.string()).to_pylist()
        numbers = [text and context.quantize(Decimal(text), step) for text in texts]
    except InvalidOperation:
        return None
    return pa.chunked_array([pa.array(numbers, arrow_type(wanted))])
