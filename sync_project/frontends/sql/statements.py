"""The statements that are particular to SQL. The others are parsed straight into steps of a pipeline."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from sync_project.frontends.description import ColumnList, DeclaredColumn, Name, Option, Step
from sync_project.model.errors import Place


@dataclass(frozen=True)
class SelectText:
    """A SELECT, which `sync_project.query` parses."""

    title: ClassVar[str] = "A SELECT on its own"
    text: str = field(repr=False)
    place: Place


@dataclass(frozen=True)
class Insert:
    """`query` starts with its keyword, at `query_place`."""

    target: Name
    options: tuple[Option, ...]
    columns: tuple[str, ...]
    query: str = field(repr=False)
    query_place: Place
    place: Place


class InsertSelect(Insert):
    pass


class InsertValues(Insert):
    title: ClassVar[str] = "INSERT INTO ... VALUES"


@dataclass(frozen=True)
class DropCatalog:
    title: ClassVar[str] = "DROP CATALOG"
    name: Name
    if_exists: bool
    place: Place


Shown = Literal["CATALOGS", "DATABASES", "TABLES", "CURRENT CATALOG", "CURRENT DATABASE"]


@dataclass(frozen=True)
class Show:
    title: ClassVar[str] = "SHOW"
    what: Shown
    within: Name | None
    like: str | None
    negated: bool
    place: Place


@dataclass(frozen=True)
class Describe:
    title: ClassVar[str] = "DESCRIBE"
    name: Name
    hints: tuple[Option, ...]
    place: Place


@dataclass(frozen=True)
class CreateTable:
    title: ClassVar[str] = "CREATE TABLE with a list of columns"
    name: Name
    columns: tuple[DeclaredColumn, ...]
    key: ColumnList | None
    comment: str
    partitioned_by: ColumnList | None
    options: tuple[Option, ...]
    if_not_exists: bool
    place: Place


@dataclass(frozen=True)
class CreateView:
    name: Name
    columns: tuple[str, ...]
    query: str = field(repr=False)
    query_place: Place
    if_not_exists: bool
    place: Place


@dataclass(frozen=True)
class SetProperties:
    options: tuple[Option, ...]


@dataclass(frozen=True)
class RenameTable:
    to: Name


@dataclass(frozen=True)
class AddColumns:
    columns: tuple[DeclaredColumn, ...]


@dataclass(frozen=True)
class RenameColumn:
    name: str
    to: str


@dataclass(frozen=True)
class ModifyColumns:
    columns: tuple[DeclaredColumn, ...]


Alteration = SetProperties | RenameTable | AddColumns | RenameColumn | ModifyColumns


@dataclass(frozen=True)
class AlterTable:
    title: ClassVar[str] = "ALTER TABLE"
    name: Name
    change: Alteration
    if_exists: bool
    place: Place


@dataclass(frozen=True)
class DropTable:
    title: ClassVar[str] = "DROP TABLE"
    name: Name
    if_exists: bool
    place: Place


@dataclass(frozen=True)
class StatementSet:
    statements: tuple["Statement", ...]
    place: Place


@dataclass(frozen=True)
class OtherStatement:
    """Flink SQL that is known only by its name, such as `INSERT OVERWRITE`."""

    name: str
    place: Place


TableDdl = CreateTable | AlterTable | DropTable

Statement = (
    Step
    | InsertSelect
    | InsertValues
    | CreateView
    | SelectText
    | StatementSet
    | DropCatalog
    | Show
    | Describe
    | TableDdl
    | OtherStatement
)
