"""The grammar of a column: its type, its attributes and its default."""

from sync_project.connectors.mysql.ddl.charsets import BYTES_PER_CHARACTER, normalize, stored_comment
from sync_project.connectors.mysql.ddl.clauses import (
    EXPRESSION,
    NULL,
    AddForeignKey,
    AddUnique,
    ColumnSpec,
    Literal,
)
from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.dialect import MARIADB_EMPTY_STRING_IS_NULL, REAL_AS_FLOAT
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.key_parser import parse_reference
from sync_project.connectors.mysql.ddl.tokens import TokenKind
from sync_project.connectors.mysql.definition import TYPE_NAMES, UniqueIndex

_SPELLINGS = {
    "tinyint": ("INT1", "BOOL", "BOOLEAN"),
    "smallint": ("INT2",),
    "mediumint": ("INT3", "MIDDLEINT"),
    "int": ("INT4", "INTEGER"),
    "bigint": ("INT8", "SERIAL"),
    "decimal": ("DEC", "NUMERIC", "FIXED"),
    "float": ("FLOAT4",),
    "double": ("FLOAT8", "DOUBLE PRECISION", "REAL"),
    "char": ("CHARACTER", "NCHAR", "NATIONAL CHAR", "NATIONAL CHARACTER"),
    "varchar": (
        *("CHAR VARYING", "CHARACTER VARYING", "VARCHARACTER", "NVARCHAR", "NCHAR VARCHAR", "NCHAR VARYING"),
        *("NATIONAL VARCHAR", "NATIONAL CHAR VARYING", "NATIONAL CHARACTER VARYING"),
    ),
    "mediumtext": ("LONG", "LONG VARCHAR", "LONG CHAR VARYING", "LONG CHARACTER VARYING"),
    "mediumblob": ("LONG VARBINARY",),
    "geometry": (
        *("POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON"),
        *("GEOMETRYCOLLECTION", "GEOMCOLLECTION"),
    ),
}
_TYPES = {name.upper(): name for name in TYPE_NAMES} | {
    spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings
}
_LONGEST_FIRST = sorted(_TYPES, key=len, reverse=True)
_CHARSET_WORDS = {"ASCII": "latin1", "UNICODE": "ucs2", "BYTE": "binary"}
_NO_EFFECT = (
    *("SIGNED", "VISIBLE", "INVISIBLE", "VIRTUAL", "NOT SECONDARY", "ENFORCED"),
    *("NOT ENFORCED", "COMPRESSED = ZLIB", "COMPRESSED", "WITHOUT SYSTEM VERSIONING"),
)
_NO_EFFECT_WITH_VALUE = (
    *("COLUMN_FORMAT", "STORAGE", "SRID", "REF_SYSTEM_ID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"),
)
_BINARY_LITERALS = (TokenKind.HEX_NUMBER, TokenKind.HEX_STRING, TokenKind.BITS)


def parse_column(cursor: Cursor, name: str, database: str) -> ColumnSpec:
    """Read from the type on, up to the first thing that is no attribute."""
    spec = ColumnSpec(name)
    _type(cursor, spec)
    while parse_attribute(cursor, spec, database):
        pass
    return spec


def _type(cursor: Cursor, spec: ColumnSpec) -> None:
    spelling = cursor.expect(*_LONGEST_FIRST)
    spec.type = _TYPES[spelling]
    if spec.type in ("enum", "set"):
        spec.labels = cursor.bracketed(lambda: _label(cursor))
    elif cursor.accept("("):
        spec.length = cursor.integer()
        if cursor.accept(","):
            spec.scale = cursor.integer()
        elif spec.type == "float":  # FLOAT(p) asks for p bits.
            spec.type, spec.length = "float" if spec.length <= 24 else "double", None
        cursor.expect(")")
    if spelling in ("BOOL", "BOOLEAN"):
        spec.length = 1
    elif spelling == "SERIAL":
        spec.unsigned = True
        _make_serial(spec)
    elif spelling == "REAL" and cursor.dialect.has(REAL_AS_FLOAT):
        spec.type = "float"
    elif spelling.startswith(("NATIONAL", "NCHAR", "NVARCHAR")):
        spec.charset = "utf8mb3"
    elif spec.type == "json" and cursor.dialect.mariadb:
        spec.type, spec.charset, spec.binary_collation = "longtext", "utf8mb4", True


def _label(cursor: Cursor) -> str | None:
    if cursor.peek().kind in _BINARY_LITERALS:
        cursor.take()
        return None
    return cursor.string()


def _make_serial(spec: ColumnSpec) -> None:
    spec.auto_increment, spec.nullable = True, False
    _add_unique(spec, "")


def _add_unique(spec: ColumnSpec, name: str) -> None:
    spec.keys.append(AddUnique(UniqueIndex(name, (spec.name,), (0,))))


def parse_attribute(cursor: Cursor, spec: ColumnSpec, database: str) -> bool:
    """Read one attribute into `spec`, if one comes next."""
    if cursor.at_item_end():
        return False
    return (
        _type_attribute(cursor, spec)
        or _value_attribute(cursor, spec)
        or _constraint(cursor, spec, database)
        or _ignored_attribute(cursor)
    )


def _type_attribute(cursor: Cursor, spec: ColumnSpec) -> bool:
    if cursor.accept("UNSIGNED"):
        spec.unsigned = True
    elif cursor.accept("ZEROFILL"):
        spec.unsigned = spec.zerofill = True
    elif cursor.accept("CHARACTER SET", "CHAR SET", "CHARSET"):
        spec.charset = normalize(cursor.setting())
    elif cursor.accept("COLLATE"):
        spec.collation = normalize(cursor.setting())
    elif cursor.accept("BINARY"):
        spec.binary_collation = True
    elif word := cursor.accept(*_CHARSET_WORDS):
        spec.charset = _CHARSET_WORDS[word]
    else:
        return False
    return True


def _value_attribute(cursor: Cursor, spec: ColumnSpec) -> bool:
    if phrase := cursor.accept("NULL", "NOT NULL"):
        spec.nullable = phrase == "NULL"
    elif cursor.accept("DEFAULT"):
        spec.default = parse_default(cursor)
    elif cursor.accept("AUTO_INCREMENT"):
        spec.auto_increment, spec.nullable = True, False
    elif cursor.accept("SERIAL DEFAULT VALUE"):
        _make_serial(spec)
    elif cursor.accept("GENERATED ALWAYS AS", "AS"):
        if period := cursor.accept("ROW START", "ROW END"):
            spec.period, spec.expression, spec.stored = tuple(period.split()), [], True
        else:
            spec.expression = cursor.group()
    elif cursor.accept("STORED", "PERSISTENT"):
        spec.stored = True
    elif cursor.accept("COMMENT"):
        spec.comment = stored_comment(cursor.string(), 1024)
    else:
        return False
    return True


def _constraint(cursor: Cursor, spec: ColumnSpec, database: str) -> bool:
    if cursor.accept("PRIMARY KEY", "KEY"):
        _add_unique(spec, "PRIMARY")
        return True
    if cursor.accept("UNIQUE KEY", "UNIQUE"):
        _add_unique(spec, "")
        return True
    name = ""
    if cursor.accept("CONSTRAINT") and not cursor.at("CHECK", "REFERENCES"):
        name = cursor.name()
    if cursor.accept("CHECK"):
        cursor.group()
    elif cursor.accept("REFERENCES"):
        key = parse_reference(cursor, database, name, (spec.name,))
        dialect = cursor.dialect
        if dialect.mariadb and dialect.version < 100500:
            raise NotUnderstoodError
        if dialect.version >= 90000:  # Before 9.0, MySQL reads this clause and ignores it.
            spec.keys.append(AddForeignKey(key))
    elif name:
        raise NotUnderstoodError
    else:
        return False
    return True


def _ignored_attribute(cursor: Cursor) -> bool:
    if cursor.accept("ON UPDATE"):
        parse_default(cursor)
    elif cursor.accept(*_NO_EFFECT_WITH_VALUE):
        cursor.accept("=")
        cursor.take()
    else:
        return bool(cursor.accept(*_NO_EFFECT))
    return True


def parse_default(cursor: Cursor) -> Literal:
    if cursor.accept("NULL"):
        return NULL
    if truth := cursor.accept("TRUE", "FALSE"):
        return Literal(TokenKind.NUMBER, "1" if truth == "TRUE" else "0")
    sign = cursor.accept("-", "+")
    if cursor.peek().kind is TokenKind.NUMBER:
        return Literal(TokenKind.NUMBER, sign.strip("+") + cursor.take().text)
    if not sign and (literal := _text_literal(cursor)):
        return literal
    if not cursor.at("("):  # A function, a column, or a typed literal such as DATE '2001-02-03'.
        typed = cursor.at("DATE", "TIME", "TIMESTAMP")
        cursor.name()
        if typed and cursor.peek().kind is TokenKind.STRING:
            cursor.take()
    if cursor.at("("):
        cursor.group()
    return EXPRESSION


def _text_literal(cursor: Cursor) -> Literal | None:
    charset = ""
    key = cursor.peek().key
    if key == "N" and cursor.peek(1).kind is TokenKind.STRING:
        charset = "utf8mb3"
    elif key.startswith("_") and normalize(key[1:].lower()) in BYTES_PER_CHARACTER:
        charset = normalize(key[1:].lower())
    if charset:
        cursor.take()
    if cursor.peek().kind in _BINARY_LITERALS:
        token = cursor.take()
        return Literal(token.kind, token.text, charset)
    if cursor.peek().kind is not TokenKind.STRING:
        return None
    parts = []
    while cursor.peek().kind is TokenKind.STRING:
        parts.append(cursor.string())
    if not all(parts) and cursor.dialect.mariadb and cursor.dialect.has(MARIADB_EMPTY_STRING_IS_NULL):
        return NULL if len(parts) == 1 and not charset else EXPRESSION
    return Literal(TokenKind.STRING, "".join(parts), charset)
