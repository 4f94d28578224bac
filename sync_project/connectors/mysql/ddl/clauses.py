"""The parts of a table's DDL as they were written, before the table gives them a meaning."""

from dataclasses import dataclass, field

from sync_project.connectors.mysql.ddl.tokens import Token, TokenKind
from sync_project.connectors.mysql.definition import ForeignKey, UniqueIndex


@dataclass(frozen=True)
class Literal:
    """NULL and expressions are of kind WORD. `charset` is the introducer, as in `_latin1'x'`."""

    kind: TokenKind
    text: str
    charset: str = ""


NULL = Literal(TokenKind.WORD, "NULL")
EXPRESSION = Literal(TokenKind.WORD, "expression")


@dataclass(frozen=True)
class AddUnique:
    index: UniqueIndex
    if_not_exists: bool = False


@dataclass(frozen=True)
class AddForeignKey:
    """`index_name` is the name after FOREIGN KEY, which some servers give to the constraint too."""

    key: ForeignKey
    index_name: str = ""
    if_not_exists: bool = False


@dataclass
class ColumnSpec:
    """A field is None if the DDL does not give it."""

    name: str
    type: str = ""
    length: int | None = None
    scale: int = 0
    labels: tuple[str | None, ...] = ()
    unsigned: bool = False
    zerofill: bool = False
    charset: str = ""
    collation: str = ""
    binary_collation: bool = False
    nullable: bool | None = None
    default: Literal | None = None
    auto_increment: bool = False
    expression: list[Token] | None = None
    stored: bool = False
    period: tuple[str, ...] = ()  # ROW START or ROW END
    comment: str = ""
    keys: list[AddUnique | AddForeignKey] = field(default_factory=list)


@dataclass(frozen=True)
class PutColumn:
    """ADD if `old` is None, else CHANGE or MODIFY. `conditional` is IF EXISTS or IF NOT EXISTS."""

    spec: ColumnSpec = field(hash=False)
    old: str | None = None
    first: bool = False
    after: str | None = None
    conditional: bool = False


@dataclass(frozen=True)
class DropColumn:
    old: str
    conditional: bool = False


@dataclass(frozen=True)
class RenameColumn:
    old: str
    new: str
    conditional: bool = False


@dataclass(frozen=True)
class SetDefault:
    """None is DROP DEFAULT."""

    old: str
    default: Literal | None
    conditional: bool = False


@dataclass(frozen=True)
class DropIndex:
    name: str


@dataclass(frozen=True)
class RenameIndex:
    old: str
    new: str


@dataclass(frozen=True)
class DropForeignKey:
    name: str
    if_exists: bool = False


@dataclass(frozen=True)
class DropConstraint:
    """Drops a foreign key, a unique index or a check: whichever has the name."""

    name: str


@dataclass(frozen=True)
class SetOption:
    """`name` is `charset`, `collation`, `engine` or `comment`."""

    name: str
    value: str


@dataclass(frozen=True)
class ConvertCharset:
    charset: str
    collation: str


@dataclass(frozen=True)
class Refusal:
    """A clause that cannot be replayed on any table."""

    reason: str
    removes_rows: bool = False


ColumnClause = PutColumn | DropColumn | RenameColumn | SetDefault
KeyClause = AddUnique | AddForeignKey | DropIndex | RenameIndex | DropForeignKey | DropConstraint
Clause = ColumnClause | KeyClause | SetOption | ConvertCharset | Refusal
