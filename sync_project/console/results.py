"""What a statement answers."""

from collections.abc import Sequence
from dataclasses import dataclass

Cell = str | bool | int | float | None


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: Sequence[tuple[Cell, ...]]


@dataclass(frozen=True)
class Done:
    message: str


Result = Table | Done
