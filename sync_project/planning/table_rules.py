"""What each mirrored table gets, in a script or in a pipeline: a name, settings and a query."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sync_project.connectors.common.target_options import DATABASE_NAME, TABLE_NAME, TargetOptions
from sync_project.frontends.description import ColumnList
from sync_project.interfaces.plan import TableMapping
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import TableName
from sync_project.model.settings import MappingSettings
from sync_project.planning.configuration import Configuration

if TYPE_CHECKING:
    from sync_project.interfaces.query import Query

_PLACEHOLDER = re.compile(f"{re.escape(TABLE_NAME)}|{re.escape(DATABASE_NAME)}")


@dataclass(frozen=True)
class Naming:
    """'sink.table-name' and 'sink.lower-case-names'."""

    template: str = TABLE_NAME
    lower_case: bool = False

    @classmethod
    def of(cls, target: Configuration, *, many_tables: bool) -> "Naming":
        options = target.options
        assert isinstance(options, TargetOptions)
        if many_tables and TABLE_NAME not in options.name_template:
            raise SyncError(
                "With this 'sink.table-name', all tables would have one name.",
                f"Put {TABLE_NAME} into it.",
                target.written["sink.table-name"].place,
            )
        return cls(options.name_template, options.lower_case_names)

    @property
    def has_database(self) -> bool:
        return DATABASE_NAME in self.template

    def cased(self, name: str) -> str:
        return name.lower() if self.lower_case else name

    def table(self, name: str, database: str) -> str:
        """`name` is the one that the table would have otherwise, and `database` is the source's."""
        parts = {TABLE_NAME: name, DATABASE_NAME: database}
        return self.cased(_PLACEHOLDER.sub(lambda found: parts[found[0]], self.template))


@dataclass(frozen=True, eq=False)
class Shaping:
    """The settings of some source tables, and the query of each."""

    settings: MappingSettings
    query_of: "Callable[[TableName], Query | None]" = lambda _: None


def with_layout(
    settings: MappingSettings, comment: str, key: ColumnList | None, partitioned_by: ColumnList | None
) -> MappingSettings:
    cased = Naming(lower_case=settings.lower_case_names).cased
    key_names, partition_names = (tuple(map(cased, c.names)) if c else () for c in (key, partitioned_by))
    if key and len(set(key_names)) < len(key_names):
        raise SyncError("This key names a column twice.", "Name each column once.", key.place)
    return replace(settings, comment=comment, key=key_names, partitioned_by=partition_names)


def name_collision(mappings: Iterable[TableMapping], remedy: str, place: Place) -> SyncError | None:
    first: dict[TableName, TableMapping] = {}
    for mapping in mappings:
        other = first.setdefault(mapping.target_table, mapping)
        if other is not mapping and not (
            mapping.shard and other.shard and mapping.merged_name == other.merged_name
        ):
            cause = f"`{other.table}` and `{mapping.table}` would both be named `{mapping.target_table}`."
            return SyncError(cause, remedy, place)
    return None
