"""Gives a written column the meaning that the server gives it."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from sync_project.connectors.mysql.ddl import charsets
from sync_project.connectors.mysql.ddl.charsets import BYTES_PER_CHARACTER, Encoding
from sync_project.connectors.mysql.ddl.clauses import ColumnSpec
from sync_project.connectors.mysql.ddl.defaults import no_default, with_default
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.tokens import Token, TokenKind
from sync_project.connectors.mysql.definition import (
    BLOB_TYPES,
    CHARACTER_TYPES,
    INTEGER_BYTES,
    TEXT_TYPES,
    ColumnDefinition,
)

_LOB_BYTES = (2**8 - 1, 2**16 - 1, 2**24 - 1, 2**32 - 1)
CAPACITY = dict(zip((*TEXT_TYPES, *BLOB_TYPES), _LOB_BYTES * 2, strict=True))
_MAX_VARCHAR_BYTES = 65532
_AS_BINARY = {"char": "binary", "varchar": "varbinary", **dict(zip(TEXT_TYPES, BLOB_TYPES, strict=True))}
_DISPLAY_WIDTHS = {
    "tinyint": (4, 3),
    "smallint": (6, 5),
    "mediumint": (9, 8),
    "int": (11, 10),
    "bigint": (20, 20),
}


def printed_column(
    spec: ColumnSpec, table: Encoding, names: Collection[str], dialect: Dialect
) -> ColumnDefinition:
    """Reads a column of SHOW CREATE TABLE, which leaves little implicit."""
    column = _column(spec, table, names, dialect)
    labels = tuple(
        label if label is not None and _label_is_exact(label, column.charset) else None
        for label in spec.labels
    )
    default = spec.default or no_default(column, dialect)
    column = replace(column, labels=labels, binary_labels=column.charset == "binary" and None in labels)
    return with_default(column, default, dialect, printed=True)


def _label_is_exact(label: str, charset: str) -> bool:
    return charsets.printed_exactly(charset, label) and (charset != "binary" or label.isascii())


def declared_column(
    spec: ColumnSpec, table: Encoding, names: Collection[str], in_primary_key: bool, dialect: Dialect
) -> ColumnDefinition:
    """A column of ALTER TABLE. `names` are those of all the table's columns, in lower case."""
    column = _sized(_column(spec, table, names, dialect), spec, dialect)
    implicit_timestamp = column.type == "timestamp" and not dialect.explicit_timestamp_defaults
    if in_primary_key or (implicit_timestamp and spec.nullable is None and not column.generated):
        column = replace(column, nullable=False)
    if spec.auto_increment and spec.nullable:
        raise NotReplayableError(f"column {spec.name} is both AUTO_INCREMENT and NULL")
    labels = []
    for label in spec.labels:
        if label is None or not all(
            charsets.holds(charset, label)
            for charset in (column.charset, charsets.normalize(dialect.client_charset))
        ):
            raise NotReplayableError(f"a label of column {spec.name} is not known exactly")
        labels.append(label if column.charset == "binary" else label.rstrip(" "))
    return with_default(replace(column, labels=tuple(labels)), spec.default, dialect)


def _column(spec: ColumnSpec, table: Encoding, names: Collection[str], dialect: Dialect) -> ColumnDefinition:
    type_name, length, scale = spec.type, spec.length or 0, spec.scale
    if type_name in ("datetime", "timestamp", "time"):
        length, scale = 0, length
    charset = collation = ""
    if type_name in CHARACTER_TYPES:
        charset, collation = charsets.resolve(spec.charset, spec.collation, table, dialect)
        if charset == "binary" and type_name in _AS_BINARY:
            type_name, charset, collation = _AS_BINARY[type_name], "", ""
        elif spec.binary_collation and not spec.collation and charset != "binary":
            collation = f"{charset}_bin"
    return ColumnDefinition(
        name=spec.name,
        type=type_name,
        length=length,
        scale=scale,
        unsigned=spec.unsigned and type_name != "year",
        zerofill=spec.zerofill and type_name != "year",
        charset=charset,
        collation=collation,
        nullable=spec.nullable is not False,
        generated=spec.expression is not None,
        expression=spec.period or _expression(spec.expression or [], names),
        stored=None if spec.expression is None else spec.stored,
        auto_increment=spec.auto_increment,
        comment=spec.comment,
    )


def _sized(column: ColumnDefinition, spec: ColumnSpec, dialect: Dialect) -> ColumnDefinition:
    """Settle the length as SHOW CREATE TABLE would print it."""
    type_name, length = column.type, column.length
    prints_widths = dialect.mariadb or dialect.version < 80019
    if column.charset and column.charset not in BYTES_PER_CHARACTER:
        raise NotReplayableError(f"the character set of column {column.name} is not known")
    if type_name in INTEGER_BYTES:
        is_flag = type_name == "tinyint" and length == 1 and not column.unsigned
        shown = prints_widths or column.zerofill or is_flag
        length = (length or _DISPLAY_WIDTHS[type_name][column.unsigned]) if shown else 0
    elif type_name == "year":
        length = (2 if length == 2 and dialect.mariadb else 4) if prints_widths else 0
    elif type_name == "decimal":
        length = length or 10
    elif type_name in ("char", "binary", "bit") and spec.length is None:
        length = 1
    elif type_name == "bit":
        length = length or 1
    elif type_name == "vector":
        length = length or 2048
    elif type_name in CAPACITY and length:
        return replace(column, type=lob_type(length, column.charset), length=0)
    sized = replace(column, length=length)
    check_size(sized)
    return sized


def check_size(column: ColumnDefinition) -> None:
    """Some modes quietly turn an overlong VARCHAR into a TEXT. Other sizes this large fail at the server."""
    width = BYTES_PER_CHARACTER.get(column.charset, 1)
    limit = {"bit": 64, "decimal": 65, "float": 255, "double": 255}.get(column.type, _MAX_VARCHAR_BYTES)
    max_scale = 6 if column.type in ("datetime", "timestamp", "time") else 38
    if column.length * width > limit or column.scale > max_scale:
        raise NotReplayableError(f"column {column.name} is too long for its type")


def lob_type(characters: int, charset: str) -> str:
    """The smallest TEXT that holds so many characters, or the smallest BLOB if there is no charset."""
    types = TEXT_TYPES if charset else BLOB_TYPES
    size = characters * BYTES_PER_CHARACTER.get(charset, 1)
    return next((name for name in types if size <= CAPACITY[name]), types[-1])


def column_token(name: str) -> str:
    """A column as `ColumnDefinition.expression` holds it."""
    return f"`{name.lower()}`"


def _expression(tokens: list[Token], names: Collection[str]) -> tuple[str, ...]:
    """A spelling that is the same for two expressions only if they mean the same."""
    spelled = []
    for token, following in pairwise([*tokens, Token(TokenKind.END, "")]):
        is_column = token.kind is TokenKind.WORD and token.text.lower() in names and following.key != "("
        if token.kind is TokenKind.NAME or is_column:
            spelled.append(column_token(token.text))
        else:
            spelled.append(token.key or f"{token.kind.name} {token.text!a}")
    depth = 0
    for position, text in enumerate(spelled):  # MySQL prints one more pair of brackets than was written.
        depth += (text == "(") - (text == ")")
        if depth == 0:
            return tuple(spelled[1:-1] if 0 < position == len(spelled) - 1 else spelled)
    return tuple(spelled)
