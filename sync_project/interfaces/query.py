"""What the engine needs of a SELECT, or of a mirror's computed columns, projection and filter."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from sync_project.model.schema import Column
from sync_project.model.selection import Condition

# By the label of a dimension table, what to call in place of its `RowStore.lookup`.
DimensionReaders = Mapping[tuple[str, str, str], Callable[[pa.Table, Sequence[str]], pa.Table]]


@dataclass(frozen=True, order=True)
class Lineage:
    """A column that another is made from. `table` is a dimension's catalog, database and table, or empty."""

    table: tuple[str, ...]
    column: str


class BoundQuery(Protocol):
    """A query whose types are settled. Any thread may evaluate it, and several at once."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def inputs(self) -> frozenset[str]:
        """The source columns that it reads. For a mirror, without those that it only passes on."""

    @property
    def passed(self) -> Mapping[str, str]:
        """The outputs that are a source column, value for value, with that column's name."""

    @property
    def lineage(self) -> Mapping[str, frozenset[Lineage]]: ...

    @property
    def volatile(self) -> frozenset[str]:
        """The outputs that one row need not give twice alike, because of a lookup or the clock."""

    @property
    def repeatable(self) -> bool:
        """Whether no output is volatile, and neither is which rows pass."""

    @property
    def has_filter(self) -> bool: ...

    @property
    def filtered_by(self) -> frozenset[str] | None:
        """The source columns that decide which rows pass. None if a lookup or the clock has a say."""

    @property
    def necessary_condition(self) -> Condition:
        """What every row that passes meets, in terms that a source may be able to test."""

    def digests(self, rows: pa.Table, columns: Collection[str]) -> pa.ChunkedArray:
        """A number for each row, which changes with its values in these columns and with the dimensions' types."""

    def evaluate(self, rows: pa.Table, readers: DimensionReaders | None = None) -> tuple[pa.Table, pa.Array]:
        """At most one row for each of `rows`, in their order, and the numbers of those that gave one.

        `rows` may lack columns that are not needed. Raises TableError, naming the row, for a value that
        cannot be computed or does not fit, and UnavailableError if a dimension table cannot be reached.
        """


class Query(Protocol):
    @property
    def fingerprint(self) -> str:
        """Changes with the meaning, and tells nothing of secrets."""

    @property
    def adds(self) -> tuple[str, ...]:
        """The names of a mirror's computed columns. Its other outputs are source columns."""

    @property
    def dimensions(self) -> tuple[tuple[str, str, str], ...]:
        """The labels of the tables that it looks rows up in."""

    def refresh(self) -> None:
        """Forget what is known of the columns of dimension tables."""

    def bind(self, source: Sequence[Column], into: Sequence[Column] | None = None) -> BoundQuery:
        """With `into`, the outputs take its names and types, by position. Cheap when repeated.

        Raises TableError for a name or a type that does not fit.
        """
