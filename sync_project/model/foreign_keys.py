"""The foreign keys whose actions a source carries out without logging the rows that they change."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sync_project.model.schema import Column, TableName


class Action(StrEnum):
    CASCADE = "cascade"
    SET_NULL = "set null"


@dataclass(frozen=True)
class ReferringColumn:
    """A child's column, and the parent's column that it refers to.

    A parent's value is the same value in the child only if it has each of the lengths in `match_lengths`, or in
    `assign_lengths` when it is copied there. None means that no value is known to be. A `collation` is for text,
    which only the source can compare. With `hides_values`, a NULL may stand for a value such as a zero date.
    The child keeps a zero date only if its column is `in_key`.
    """

    parent: str
    child: Column
    match_lengths: frozenset[int] | None = frozenset()
    assign_lengths: frozenset[int] | None = frozenset()
    collation: str = ""
    hides_values: bool = False
    in_key: bool = False


@dataclass(frozen=True)
class Reference:
    """One foreign key. It is `certain` to act unless the parent lacks an index. Others may be `computed` from it."""

    parent: TableName
    child: TableName
    columns: tuple[ReferringColumn, ...]
    on_delete: Action | None
    on_update: Action | None
    certain: bool = True
    computed: bool = False

    def effect(self, *, deleted: bool) -> tuple[str, ...] | None:
        """The child's columns that a change to the parent sets, or None if it deletes the child's rows."""
        if deleted and self.on_delete is Action.CASCADE:
            return None
        return tuple(column.child.name for column in self.columns)


@dataclass(frozen=True)
class ForeignKeyGraph:
    """The references to each table, and the tasks that read each table.

    In its methods, `changed` has the columns that an update set, and is None for a delete.
    """

    references: Mapping[TableName, Sequence[Reference]]
    tasks: Mapping[TableName, Sequence[str]]

    def acting(self, table: TableName, changed: Collection[str] | None) -> list[Reference]:
        references = self.references.get(table, ())
        if changed is None:
            return [each for each in references if each.on_delete]
        return [
            each for each in references if each.on_update and any(c.parent in changed for c in each.columns)
        ]

    def actions(
        self, table: TableName, changed: Collection[str] | None
    ) -> list[tuple[TableName, tuple[str, ...] | None]]:
        """The child and the effect of each key that the change can set off, through any number of others."""
        waiting = [(table, changed)]
        found = []
        seen = set()
        while waiting:
            parent, columns = waiting.pop()
            for reference in self.acting(parent, columns):
                effect = (reference.child, reference.effect(deleted=columns is None))
                found.append(effect)
                if effect not in seen:
                    seen.add(effect)
                    waiting.append(effect)
        return found

    def reached(self, table: TableName, changed: Collection[str] | None) -> list[str]:
        """The tasks whose rows the change can alter."""
        children = dict.fromkeys(child for child, _ in self.actions(table, changed))
        return [task for child in children for task in self.tasks.get(child, ())]

    def referenced(self, table: TableName) -> tuple[str, ...]:
        """The table's columns that others refer to."""
        references = self.references.get(table, ())
        return tuple(dict.fromkeys(column.parent for each in references for column in each.columns))


@dataclass(frozen=True)
class Cascade:
    """A change to rows of `table` that sets off actions in other tables."""

    graph: ForeignKeyGraph
    table: TableName
    changed: tuple[str, ...] | None

    @property
    def tasks(self) -> list[str]:
        return self.graph.reached(self.table, self.changed)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.graph.referenced(self.table)
