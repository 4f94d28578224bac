"""Finds the columns that an expression names, and translates it."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import TypeVar

from sync_project.interfaces.query import Lineage
from sync_project.model.errors import TableError
from sync_project.model.schema import Column
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import condition
from sync_project.query.functions import FUNCTIONS, OPERATORS
from sync_project.query.functions.intervals import interval, with_interval
from sync_project.query.syntax import Node
from sync_project.query.values import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DOUBLE,
    INT,
    MOST_DIGITS,
    TEXT,
    Call,
    Value,
    quoted,
    slot_value,
    typed,
)

T = TypeVar("T")
_LONGEST_SQL = 2_000_000
_COLLECTION_ALONE = "An array or a map cannot be used here."
_COLLECTION_REMEDY = "Take a member with [...], or use ARRAY_JOIN."


@dataclass(frozen=True)
class Slot:
    """A column of the source, which is table 0, or of a dimension. SQL knows it only by `name`."""

    name: str
    table: int
    column: Column
    lineage: Lineage


@dataclass(frozen=True)
class Expression:
    """`slot` is set if the expression is a bare column. `clocked` says whether it reads the clock or chance.

    `narrows` is set if it is a column's very value, checked to fit a narrower type.
    An operator or a function has its `call`, whose arguments are the values of the `operands`.
    """

    node: Node
    value: Value
    reads: frozenset[Slot] = frozenset()
    clocked: bool = False
    slot: Slot | None = None
    narrows: Slot | None = None
    call: Call | None = None
    operands: tuple["Expression", ...] = ()

    @property
    def type(self) -> DataType:
        return self.slot.column.type if self.slot else self.value.type

    @property
    def last_table(self) -> int:
        return max((slot.table for slot in self.reads), default=0)

    @property
    def volatile(self) -> bool:
        return self.clocked or self.last_table > 0


def named(name: str, among: Iterable[T], name_of: Callable[[T], str]) -> list[T]:
    """Returns the items with exactly this name, or else those that differ only in letter case."""
    alike = [item for item in among if name_of(item).lower() == name.lower()]
    return [item for item in alike if name_of(item) == name] or alike


def passing(slot: Slot, node: Node) -> Expression:
    return Expression(node, slot_value(slot.name, slot.column.type), frozenset({slot}), slot=slot)


@dataclass(frozen=True)
class Field:
    """A column of a table or a view. It is translated only if read, so an unused one is never at fault."""

    name: str
    read: Callable[[Node], Expression]


class Scope:
    def __init__(self, zone: str) -> None:
        self.zone = zone
        self._numbers = itertools.count()
        self._tables: dict[str, Sequence[Field]] = {}

    def nested(self) -> "Scope":
        """For a view, which has names of its own and tables among the same numbers."""
        inner = Scope(self.zone)
        inner._numbers = self._numbers
        return inner

    def add(self, alias: str, columns: Sequence[Column], label: tuple[str, ...] = ()) -> list[Slot]:
        table = next(self._numbers)
        slots = [Slot(f"t{table}_{n}", table, c, Lineage(label, c.name)) for n, c in enumerate(columns)]
        self.expose(alias, [Field(slot.column.name, partial(passing, slot)) for slot in slots])
        return slots

    def expose(self, alias: str, fields: Sequence[Field]) -> None:
        self._tables[alias] = fields

    def fields(self, qualifier: Sequence[str], node: Node) -> list[tuple[str, Field]]:
        """Each comes with its table's alias."""
        aliases = named(qualifier[-1], self._tables, str) if qualifier else list(self._tables)
        if qualifier and len(aliases) != 1:
            known = ", ".join(filter(None, self._tables))
            remedy = f"Use one of {known}." if known else "Name the column alone."
            raise TableError(f"No table goes by the name {qualifier[-1]} here.", remedy, node.place)
        return [(alias, field) for alias in aliases for field in self._tables[alias]]

    def expression(self, node: Node) -> Expression:
        try:
            found = self._translated(node)
        except RecursionError:
            raise TableError("This expression nests too deeply.", "Simplify it.", node.place) from None
        if found.value.collection:
            raise TableError(_COLLECTION_ALONE, _COLLECTION_REMEDY, node.place)
        if found.value.unit:
            raise TableError(
                "An interval cannot stand alone.", "Add it to a date or a timestamp.", node.place
            )
        return found

    def condition(self, node: Node) -> Expression:
        """Its one operand is the expression as it was written."""
        found = self.expression(node)
        try:
            return replace(found, value=condition(found.value), slot=None, call=None, operands=(found,))
        except TableError as error:
            raise TableError(error.cause, error.remedy, node.place) from None

    def _translated(self, node: Node) -> Expression:
        if node.name == "column":
            return self._column(node)
        arguments = [self._translated(argument) for argument in node.arguments]
        call = Call(node, tuple(argument.value for argument in arguments), self.zone)
        function = FUNCTIONS.get(node.name)
        try:
            if node.name.islower():
                value = _literal(node)
            elif any(a.collection for a in call.arguments) and not (function and function.takes_collections):
                raise TableError(_COLLECTION_ALONE, _COLLECTION_REMEDY)
            elif any(argument.unit for argument in call.arguments):
                value = with_interval(call)
            else:
                value = (function.translate if function else OPERATORS[node.name])(call)
        except TableError as error:
            raise TableError(error.cause, error.remedy, node.place) from None
        if len(value.sql) > _LONGEST_SQL:
            raise TableError("This expression is too large.", "Simplify it.", node.place)
        clocked = bool(function and function.volatile) or (node.name == "UNIX_TIMESTAMP" and not arguments)
        reads = frozenset(slot for argument in arguments for slot in argument.reads)
        clocked = clocked or any(argument.clocked for argument in arguments)
        return Expression(node, value, reads, clocked, call=call, operands=tuple(arguments))

    def _column(self, node: Node) -> Expression:
        *qualifier, name = node.words
        fields = self.fields(qualifier, node)
        found = named(name, fields, lambda each: each[1].name)
        if len(found) == 1:
            return found[0][1].read(node)
        if found:
            choices = " or ".join(f"{alias}.{field.name}".lstrip(".") for alias, field in found)
            raise TableError(f"The column name {name} is ambiguous.", f"Write {choices}.", node.place)
        if name.lower() == "proctime":
            return self._translated(Node("PROCTIME", node.place))
        names = ", ".join(field.name for _, field in fields)
        remedy = f"There are {names}." if fields else "Put text in single quotes."
        raise TableError(f"There is no column {'.'.join(node.words)}.", remedy, node.place)


def _literal(node: Node) -> Value:
    if node.name == "null":
        return Value("CAST(NULL AS VARCHAR)", TEXT, null=True)
    text = node.words[0]
    if node.name == "string":
        return Value(f"CAST({quoted(text)} AS VARCHAR)", TEXT, text)
    if node.name == "boolean":
        return Value(text, BOOLEAN)
    if node.name == "interval":
        return interval(*node.words)
    if node.name == "bytes":
        return Value(f"unhex({quoted(text)})", BYTES)
    if not re.fullmatch(r"-?\d+\.?\d*(E[+-]?\d+)?", text):
        raise TableError(f"{text} is not a number.")
    scale = len(text.partition(".")[2])
    digits = max(len(Decimal(text).as_tuple().digits), scale + (abs(Decimal(text)) < 1))
    if "E" in text:
        data_type = DOUBLE
    elif digits > MOST_DIGITS:
        raise TableError(
            f"This number has more than {MOST_DIGITS} digits.", "Write it with an exponent, as in 1E40."
        )
    elif "." not in text and -(2**63) <= int(text) < 2**63:
        data_type = INT if -(2**31) <= int(text) < 2**31 else BIGINT
    else:
        data_type = DataType(Kind.DECIMAL, digits, scale)
    return replace(typed(quoted(text), data_type), literal=text)
