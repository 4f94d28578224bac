"""What `SourceSchema.native` holds for a MySQL table.

These classes and those of `definition` are stored as JSON, without the fields that have their defaults.
So neither a field's name nor its default can change.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

from pydantic import TypeAdapter

from sync_project.connectors.mysql.definition import ForeignKey, TableDefinition
from sync_project.model.schema import SourceSchema, TableName, TableSchema


@dataclass(frozen=True)
class Ancestor:
    """A table whose changes can cascade down to ours. It has no definition if it does not exist."""

    table: TableName
    definition: TableDefinition | None


@dataclass(frozen=True)
class NativeSchema:
    """`overlapping` are the tables that share rows with ours, as a MERGE table and its members do."""

    definition: TableDefinition
    ancestors: tuple[Ancestor, ...] = ()
    overlapping: tuple[TableName, ...] = ()

    @property
    def related(self) -> list[TableName]:
        """The other tables whose writes can change our rows."""
        return [*self.overlapping, *(ancestor.table for ancestor in self.ancestors)]

    def respelt(self, names: Collection[str]) -> "NativeSchema":
        """MySQL takes column names in any letter case."""
        spellings, old = {name.lower(): name for name in names}, self.definition

        def spelt(columns: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(spellings.get(name.lower(), name) for name in columns)

        definition = replace(
            old,
            columns=tuple(replace(c, name=spellings.get(c.name.lower(), c.name)) for c in old.columns),
            key=old.key and replace(old.key, columns=spelt(old.key.columns)),
            foreign_keys=tuple(replace(key, columns=spelt(key.columns)) for key in old.foreign_keys),
            unique_indexes=tuple(
                replace(index, columns=spelt(index.columns)) for index in old.unique_indexes
            ),
        )
        return replace(self, definition=definition)

    def to_source_schema(self) -> SourceSchema:
        definition = self.definition
        table = TableSchema(
            columns=tuple(column.column for column in definition.columns),
            key=definition.key.columns if definition.key else (),
            comment=definition.comment,
            lookups=tuple(dict.fromkeys(key.columns for key in acting_keys(definition))),
        )
        return SourceSchema(table, _ADAPTER.dump_json(self, exclude_defaults=True).decode())


_ADAPTER = TypeAdapter(NativeSchema)


@lru_cache(maxsize=256)
def native_of(schema: SourceSchema) -> NativeSchema:
    return _ADAPTER.validate_json(schema.native)


def acting_keys(definition: TableDefinition) -> list[ForeignKey]:
    return [key for key in definition.foreign_keys if key.on_delete or key.on_update]
