"""Names and shapes of tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from sync_project.model.errors import Place
from sync_project.model.selection import Selection
from sync_project.model.types import DataType

DELETED_AT = "_deleted_at"
VERSION, VALID_FROM, VALID_TO = "_version", "_valid_from", "_valid_to"


@dataclass(frozen=True, order=True)
class TableName:
    """`namespace` is a database on MySQL and a schema on PostgreSQL."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}.{self.name}"


@dataclass(frozen=True)
class Column:
    """`flag_like` marks an integer that by convention, and only by convention, holds 0 or 1.

    A column of hashes has the `salt_id` that they were made with. `nullable` says that the source, as it was
    just read, allows NULL, and `inputs` which columns it generates this one from. Those two are not stored.
    """

    name: str
    type: DataType
    comment: str = ""
    flag_like: bool = False
    salt_id: str = ""
    nullable: bool = field(default=False, compare=False)
    inputs: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class TableSchema:
    """An empty `key` means that rows may repeat. `lookups` are other columns that rows get found by.

    `volatile` columns tell how a row got here, not what it holds: they play no part in comparing rows.
    `aliases` pairs a column with its name at the target, where a user's column has its own name.
    """

    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    comment: str = ""
    lookups: tuple[tuple[str, ...], ...] = ()
    volatile: tuple[str, ...] = ()
    partitioned_by: tuple[str, ...] = ()
    aliases: tuple[tuple[str, str], ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def nullable_names(self) -> frozenset[str]:
        """Schemas that differ only in these are equal."""
        return frozenset(column.name for column in self.columns if column.nullable)

    def find(self, name: str) -> Column | None:
        return self._by_name.get(name)

    def column(self, name: str) -> Column:
        return self._by_name[name]

    @property
    def is_history(self) -> bool:
        """Whether a row is one version of a source row. VERSION then ends the key."""
        return VALID_TO in self.volatile

    @property
    def row_key(self) -> tuple[str, ...]:
        """What tells the live rows apart."""
        return tuple(name for name in self.key if name != VERSION) if self.is_history else self.key

    @property
    def end_column(self) -> str:
        """The column that has a time in rows that are no longer live, if there is one."""
        return next((name for name in (DELETED_AT, VALID_TO) if name in self.volatile), "")

    def retypes(self, old: "TableSchema") -> bool:
        """Whether a column has another type here."""
        return any((now := self.find(column.name)) and now.type != column.type for column in old.columns)

    def stamps_from(self, old: "TableSchema | None") -> list[str]:
        """The columns that a new copy leaves alone in a row that is otherwise unchanged."""
        return [name for name in self.volatile if name != DELETED_AT and old and old.find(name)]

    def alias(self, name: str) -> str:
        return dict(self.aliases).get(name, name)

    def renamed(self, rename: Callable[[str], str]) -> "TableSchema":
        return TableSchema(
            tuple(replace(column, name=rename(column.name)) for column in self.columns),
            tuple(map(rename, self.key)),
            self.comment,
            tuple(tuple(map(rename, names)) for names in self.lookups),
            tuple(map(rename, self.volatile)),
            tuple(map(rename, self.partitioned_by)),
        )

    def with_aliases(self, aliases: Iterable[tuple[str, str]]) -> "TableSchema":
        """Those of columns that it lacks are left out."""
        return replace(self, aliases=tuple(pair for pair in aliases if self.find(pair[0])))

    @property
    def aliased(self) -> "TableSchema":
        """With the names that the target has."""
        return self.renamed(self.alias) if self.aliases else self


@dataclass(frozen=True)
class Index:
    """A secondary index. `obstacle` says why it cannot be mirrored, if so."""

    name: str
    columns: tuple[str, ...]
    obstacle: str = ""


@dataclass(frozen=True)
class FormerName:
    """`column` was once called `name`, in `table`."""

    column: str
    table: TableName
    name: str


@dataclass(frozen=True)
class ColumnView:
    """What the rules of a statement make of a source table's columns, which are here as the source has them.

    It was made under `patterns`, when the log was at `since`.
    """

    excluded: tuple[str, ...] = ()
    hashed: tuple[Column, ...] = ()
    lower_case: bool = False
    former_names: tuple[FormerName, ...] = ()
    patterns: tuple[str, ...] = ()
    since: str = field(default="", compare=False)

    @property
    def concealed(self) -> list[str]:
        return [*self.excluded, *(column.name for column in self.hashed)]

    def spelt(self, name: str) -> str:
        return name.lower() if self.lower_case else name


@dataclass(frozen=True)
class SourceSchema:
    """A source table at one moment, as its `view` shows it. Only its own connector reads `native`.

    A `selection` is for the reader of chunks and snapshots. It is not stored.
    """

    table: TableSchema
    native: str
    view: ColumnView = ColumnView()
    selection: Selection | None = field(default=None, compare=False)

    @property
    def has_hashed_key(self) -> bool:
        return any(self.table.column(name).salt_id for name in self.table.key)


@dataclass(frozen=True)
class Listing:
    """What a source holds. Views are listed only so that errors can call them views."""

    tables: frozenset[TableName]
    databases: frozenset[str] = frozenset()
    views: frozenset[TableName] = frozenset()


@dataclass(frozen=True)
class ComputedColumn:
    """A column that a CTAS adds. `expression` starts at `place`."""

    name: str
    expression: str = field(repr=False)
    place: Place
    comment: str = ""
    first: bool = False
    after: str | None = None
