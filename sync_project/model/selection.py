"""The part of a source table that a query needs."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

Operator = Literal["<", "<=", ">", ">=", "IN", "NOT IN", "IS NULL", "IS NOT NULL"]
Constant = Decimal | str | date


@dataclass(frozen=True)
class ColumnTest:
    """It is about a column's values as we read them. Texts compare exactly, and an instant is a datetime in UTC."""

    column: str
    operator: Operator
    values: tuple[Constant, ...] = ()


@dataclass(frozen=True)
class Junction:
    """There is no NOT, so taking any test for true can only let more rows pass."""

    operator: Literal["AND", "OR"]
    terms: tuple["Condition", ...]


Condition = ColumnTest | Junction | None  # None is met by every row


@dataclass(frozen=True)
class Selection:
    """A reader may leave out other columns, and the rows that fail the condition. It need not."""

    columns: frozenset[str]
    condition: Condition = None
