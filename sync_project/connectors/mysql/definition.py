"""A MySQL table as its DDL defines it: all that is needed to decode its rows. It is stored: see `native`."""

from dataclasses import dataclass, field

from sync_project.model.schema import Column, TableName
from sync_project.model.types import DataType, Kind

INTEGER_BYTES = {"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
TEXT_TYPES = ("tinytext", "text", "mediumtext", "longtext")
BLOB_TYPES = ("tinyblob", "blob", "mediumblob", "longblob")
MERGE_ENGINE = "mrg_myisam"
ROW_END = ("ROW", "END")  # the expression of the column that ends a version of a row
CHARACTER_TYPES = frozenset({"char", "varchar", "enum", "set", *TEXT_TYPES})

_INTEGERS = {  # signed, unsigned
    "tinyint": (DataType(Kind.TINYINT), DataType(Kind.SMALLINT)),
    "smallint": (DataType(Kind.SMALLINT), DataType(Kind.INT)),
    "mediumint": (DataType(Kind.INT), DataType(Kind.INT)),
    "int": (DataType(Kind.INT), DataType(Kind.BIGINT)),
    "bigint": (DataType(Kind.BIGINT), DataType(Kind.DECIMAL, 20)),
}
_KINDS = {
    "year": Kind.SMALLINT,
    "decimal": Kind.DECIMAL,
    "float": Kind.FLOAT,
    "double": Kind.DOUBLE,
    "bit": Kind.BITS,
    "date": Kind.DATE,
    "datetime": Kind.DATETIME,
    "timestamp": Kind.INSTANT,
    "time": Kind.DURATION,
    "json": Kind.JSON,
    "geometry": Kind.GEOMETRY,
    **dict.fromkeys(("char", "varchar"), Kind.VARCHAR),
    **dict.fromkeys((*TEXT_TYPES, "enum", "set", "uuid", "inet4", "inet6"), Kind.TEXT),
    **dict.fromkeys((*BLOB_TYPES, "binary", "varbinary", "vector"), Kind.BINARY),
}
TYPE_NAMES = frozenset({*_INTEGERS, *_KINDS})


@dataclass(frozen=True)
class ColumnDefinition:
    """`type` is one of `TYPE_NAMES`; all spatial types are `geometry`.

    `length` is what the DDL has in brackets: characters, bytes, digits, bits or a display width. `scale`
    is the digits after the point, of numbers and of seconds. `charset` is set for `CHARACTER_TYPES` alone.
    A label is None where the server will not say what it is. `default` is the default as the text that
    SELECT would print (bytes as Latin-1, TIMESTAMP in UTC), and means something only if `default_known`.
    Numbers in it are never zero-filled. `expression` holds the tokens of a generated column's expression,
    with columns in backticks and lower case.
    `stored` tells STORED from VIRTUAL. It is None for other columns, and in what the first release stored.
    `binary_labels` marks an ENUM or SET whose values are bytes, which `labels` holds as Latin-1.
    `concealed` is `excluded` or `hashed` for a column whose values must not show anywhere. The labels of a
    hashed one are in `sealed_labels`.
    """

    name: str
    type: str
    length: int = 0
    scale: int = 0
    unsigned: bool = False
    charset: str = ""
    collation: str = ""
    labels: tuple[str | None, ...] = ()
    nullable: bool = True
    generated: bool = False
    default: str | None = None
    default_known: bool = True
    comment: str = ""
    zerofill: bool = False
    auto_increment: bool = False
    expression: tuple[str, ...] = ()
    stored: bool | None = None
    binary_labels: bool = False
    concealed: str = ""
    sealed_labels: str = field(default="", compare=False)

    @property
    def data_type(self) -> DataType:
        if self.type in _INTEGERS:
            return _INTEGERS[self.type][self.unsigned]
        kind = Kind.BINARY if self.binary_labels else _KINDS[self.type]
        if kind is Kind.BITS and self.length == 1:
            return DataType(Kind.BOOLEAN)
        if kind in (Kind.VARCHAR, Kind.BITS):
            return DataType(kind, max(self.length, 1))
        if kind is Kind.DECIMAL:
            return DataType(kind, self.length, self.scale)
        has_fraction = kind in (Kind.DATETIME, Kind.INSTANT, Kind.DURATION)
        return DataType(kind, scale=self.scale if has_fraction else 0)

    @property
    def column(self) -> Column:
        flag_like = self.type == "tinyint" and self.length == 1 and not self.unsigned
        inputs = tuple(token[1:-1] for token in self.expression if token.startswith("`"))
        return Column(
            self.name, self.data_type, self.comment, flag_like, nullable=self.nullable, inputs=inputs
        )


@dataclass(frozen=True)
class UniqueKey:
    """`ordered` counts the leading columns that the index holds whole, not as a prefix."""

    name: str
    columns: tuple[str, ...]
    ordered: int


@dataclass(frozen=True)
class UniqueIndex:
    """A prefix of 0 is the whole column. `hashed` is MariaDB's index over a hidden hash column.

    The name is empty where the server chose it unseen. Such an index may since have been dropped.
    One that is `overlong` has values that are too long to serve as a key.
    """

    name: str
    columns: tuple[str, ...]
    prefixes: tuple[int, ...]
    hashed: bool = False
    overlong: bool = False


@dataclass(frozen=True)
class ForeignKey:
    """Actions are `cascade`, `set null`, or empty for those that change no row.

    The name is empty where the server chose it unseen.
    """

    name: str
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    on_delete: str = ""
    on_update: str = ""


@dataclass(frozen=True)
class TableDefinition:
    """`hidden_columns` counts columns that the server adds after the others, and shows only in the binlog.

    `unique_indexes` is what replaying an ALTER needs to tell whether `key` or `hidden_columns` changes.
    A `versioned` table is MariaDB's, WITH SYSTEM VERSIONING. The definition is that of its current rows.
    """

    columns: tuple[ColumnDefinition, ...]
    key: UniqueKey | None = None
    charset: str = ""
    collation: str = ""
    engine: str = "innodb"
    comment: str = ""
    foreign_keys: tuple[ForeignKey, ...] = ()
    hidden_columns: int = 0
    unique_indexes: tuple[UniqueIndex, ...] = field(default=(), compare=False)
    versioned: bool = False

    @property
    def row_end(self) -> ColumnDefinition | None:
        """A versioned table that declares none has hidden period columns, ahead of the other hidden ones."""
        return next((column for column in self.columns if column.expression == ROW_END), None)

    @property
    def transactional(self) -> bool:
        return self.engine in ("innodb", "rocksdb", "tokudb", "xengine")

    def find(self, name: str) -> ColumnDefinition | None:
        """Column names match in any letter case."""
        return next((column for column in self.columns if column.name.lower() == name.lower()), None)
