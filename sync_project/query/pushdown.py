"""Finds the part of a filter that a source could test: comparisons of its columns with constants."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from sync_project.model.errors import TableError
from sync_project.model.schema import Column
from sync_project.model.selection import ColumnTest, Condition, Constant, Junction, Operator
from sync_project.model.types import Kind
from sync_project.query.evaluation import Frame, Program
from sync_project.query.functions.logic import comparable
from sync_project.query.scope import Expression
from sync_project.query.values import INTEGERS, Value, is_wide

_MOST_CONSTANTS = 1000
_EXACT = INTEGERS | {Kind.DECIMAL, Kind.BOOLEAN}
_TEXTS = {Kind.VARCHAR, Kind.TEXT}
# By a column's kind, those in which it is compared with its values unchanged.
_LOSSLESS = {
    **dict.fromkeys(_EXACT, _EXACT),
    **dict.fromkeys(_TEXTS, _TEXTS),
    Kind.DATE: {Kind.DATE, Kind.DATETIME},
    Kind.DATETIME: {Kind.DATETIME},
    Kind.INSTANT: {Kind.INSTANT},
}
# An operator's test, and that of its negation.
_TESTS: dict[str, tuple[Operator, Operator]] = {
    "=": ("IN", "NOT IN"),
    "IN": ("IN", "NOT IN"),
    "<>": ("NOT IN", "IN"),
    "<": ("<", ">="),
    "<=": ("<=", ">"),
    ">": (">", "<="),
    ">=": (">=", "<"),
}
_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def necessary_condition(conditions: Sequence[Expression]) -> Condition:
    """Every row that meets all of these meets the result. They come from `Scope.condition`."""
    finder = _Finder()
    terms = tuple(filter(None, (finder.implied(each.operands[0], negated=False) for each in conditions)))
    return Junction("AND", terms) if terms else None


class _Finder:
    def __init__(self) -> None:
        self._constants_left = _MOST_CONSTANTS

    def implied(self, expression: Expression, *, negated: bool) -> Condition:
        """What follows if the expression is true or, if `negated`, false. NULL is neither."""
        name, operands = expression.node.name, expression.operands
        if column := _source_column(expression):
            return ColumnTest(column.name, "IN" if negated else "NOT IN", (Decimal(0),))
        if not operands:
            return None
        if name == "NOT":
            return self.implied(operands[0], negated=not negated)
        if name in ("AND", "OR"):
            terms = tuple(self.implied(operand, negated=negated) for operand in operands)
            return Junction("AND" if (name == "AND") != negated else "OR", terms)
        if name == "IS" and operands[1].node.name == "boolean":
            return None if negated else self.implied(operands[0], negated=operands[1].value.sql == "FALSE")
        if name == "IS" and (column := _source_column(operands[0])):
            return ColumnTest(column.name, "IS NOT NULL" if negated else "IS NULL")
        return self._comparison(expression, negated) if name in (*_TESTS, "BETWEEN") else None

    def _comparison(self, expression: Expression, negated: bool) -> Condition:
        assert expression.call is not None
        name, order = expression.node.name, 1
        if name in _MIRRORED and not expression.operands[0].reads:
            name, order = _MIRRORED[name], -1
        first, *others = expression.operands[::order]
        column = _source_column(first)
        if not column or is_wide(column.type) or any(other.reads or other.clocked for other in others):
            return None
        values = comparable(expression.call)[::order]
        if values[0].kind not in _LOSSLESS.get(column.type.kind, ()) or len(others) > self._constants_left:
            return None
        self._constants_left -= len(others)
        if not (constants := _evaluated(expression, values[1:])):
            return None
        if name != "BETWEEN":
            return ColumnTest(column.name, _TESTS[name][negated], constants)
        low = ColumnTest(column.name, _TESTS[">="][negated], constants[:1])
        high = ColumnTest(column.name, _TESTS["<="][negated], constants[1:])
        return Junction("OR" if negated else "AND", (low, high))


def _source_column(expression: Expression) -> Column | None:
    return expression.slot.column if expression.slot and not expression.slot.table else None


def _evaluated(comparison: Expression, values: Sequence[Value]) -> tuple[Constant, ...]:
    """We work them out, so that casts and time zones keep our meaning. Empty if one fails or is NULL."""
    try:
        program = Program([Expression(comparison.node, value) for value in values])
        results, _ = program.run(Frame(pa.table({}), pa.arange(0, 1), {}))
    except TableError:
        return ()
    found = [result[0].as_py() for result in results]
    return () if None in found else tuple(map(_constant, found))


def _constant(value: int | Constant) -> Constant:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    return Decimal(value) if isinstance(value, int) else value
