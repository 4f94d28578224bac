"""Statements as they are written, before any name is looked up."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from sync_project.model.errors import Place
from sync_project.model.schema import Column


@dataclass(frozen=True)
class Option:
    """`key` is in lower case. `value` may be a password."""

    key: str
    value: str = field(repr=False)
    place: Place


@dataclass(frozen=True)
class Name:
    parts: tuple[str, ...]
    place: Place


@dataclass(frozen=True)
class Pattern:
    text: str
    place: Place


@dataclass(frozen=True)
class ColumnList:
    names: tuple[str, ...]
    place: Place


@dataclass(frozen=True)
class ComputedColumn:
    name: str
    expression: str = field(repr=False)
    comment: str
    first: bool
    after: str | None
    place: Place
    expression_place: Place


@dataclass(frozen=True)
class CreateCatalog:
    name: Name
    options: tuple[Option, ...]
    if_not_exists: bool
    place: Place
    comment: str = ""


@dataclass(frozen=True)
class UseCatalog:
    name: Name
    place: Place


@dataclass(frozen=True)
class UseDatabase:
    name: Name
    place: Place


@dataclass(frozen=True)
class SetOption:
    option: Option
    place: Place


@dataclass(frozen=True)
class CreateTableAs:
    target: Name
    source: Name
    options: tuple[Option, ...]
    hints: tuple[Option, ...]
    comment: str
    key: ColumnList | None
    partitioned_by: ColumnList | None
    computed: tuple[ComputedColumn, ...]
    place: Place


@dataclass(frozen=True)
class CreateDatabaseAs:
    """An empty `including` means all tables."""

    target: Name
    source: Name
    options: tuple[Option, ...]
    hints: tuple[Option, ...]
    comment: str
    including: tuple[Pattern, ...]
    excluding: tuple[Pattern, ...]
    place: Place


@dataclass(frozen=True)
class SelectText:
    """A SELECT, which `sync_project.query` parses."""

    title: ClassVar[str] = "A SELECT on its own"
    text: str = field(repr=False)
    place: Place


@dataclass(frozen=True)
class InsertSelect:
    target: Name
    options: tuple[Option, ...]
    columns: tuple[str, ...]
    select: SelectText
    place: Place


@dataclass(frozen=True)
class InsertValues:
    """`values` starts with the keyword."""

    title: ClassVar[str] = "INSERT INTO ... VALUES"
    target: Name
    options: tuple[Option, ...]
    columns: tuple[str, ...]
    values: str = field(repr=False)
    values_place: Place
    place: Place


@dataclass(frozen=True)
class DropCatalog:
    title: ClassVar[str] = "DROP CATALOG"
    name: Name
    if_exists: bool
    place: Place


class Shown(StrEnum):
    CATALOGS = "CATALOGS"
    DATABASES = "DATABASES"
    TABLES = "TABLES"
    CURRENT_CATALOG = "CURRENT CATALOG"
    CURRENT_DATABASE = "CURRENT DATABASE"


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
class DeclaredColumn:
    column: Column
    not_null: bool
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
    CreateCatalog
    | UseCatalog
    | UseDatabase
    | SetOption
    | CreateTableAs
    | CreateDatabaseAs
    | InsertSelect
    | InsertValues
    | SelectText
    | StatementSet
    | DropCatalog
    | Show
    | Describe
    | TableDdl
    | OtherStatement
)
