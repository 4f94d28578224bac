"""Which changes to a column leave every stored value as it was."""

from dataclasses import replace

from sync_project.connectors.mysql.ddl.charsets import BYTES_PER_CHARACTER, Encoding
from sync_project.connectors.mysql.ddl.columns import CAPACITY, check_size, lob_type
from sync_project.connectors.mysql.ddl.defaults import fold_label
from sync_project.connectors.mysql.ddl.dialect import PAD_CHAR_TO_FULL_LENGTH, Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.definition import BLOB_TYPES, INTEGER_BYTES, TEXT_TYPES, ColumnDefinition

# The lossless conversions, and the most bytes that one byte can become.
_GROWTH = {("latin1", "utf8mb3"): 3, ("latin1", "utf8mb4"): 3, ("utf8mb3", "utf8mb4"): 1}
_TEXTS = ("char", "varchar", *TEXT_TYPES)
_BINARIES = ("binary", "varbinary", *BLOB_TYPES)


def shape(column: ColumnDefinition) -> tuple[object, ...]:
    """All that decides how a column's values are stored and compared."""
    sign = (column.unsigned, column.zerofill)
    labels = (column.labels, column.binary_labels)
    return (column.type, column.length, column.scale, sign, column.charset, column.collation, labels)


def check_change(old: ColumnDefinition, new: ColumnDefinition, strict: bool, dialect: Dialect) -> None:
    """`strict` says that the ALTER would have failed rather than replace a NULL."""
    name = old.name
    if (old.generated or new.generated) and (old.expression, shape(old)) != (new.expression, shape(new)):
        raise NotReplayableError(f"generated column {name} was redefined")
    if new.auto_increment and not old.auto_increment:
        raise NotReplayableError(f"column {name} became AUTO_INCREMENT")
    fails_on_null = strict and new.type != "timestamp" and not new.auto_increment and not new.generated
    if old.nullable and not new.nullable and not fails_on_null:
        raise NotReplayableError(f"column {name} became NOT NULL, which may replace its NULLs")
    if shape(old) != shape(new) and not _keeps_values(old, new, dialect):
        raise NotReplayableError(f"column {name} got a type that may change its values")


def _keeps_values(old: ColumnDefinition, new: ColumnDefinition, dialect: Dialect) -> bool:
    if old.charset != new.charset and (old.charset, new.charset) not in _GROWTH:
        return False
    keeps_sign = old.unsigned or not new.unsigned
    if old.type in INTEGER_BYTES and new.type in INTEGER_BYTES:
        return keeps_sign and _largest(new) >= _largest(old)
    if old.type in (*INTEGER_BYTES, "decimal") and new.type == "decimal":
        digits = old.length - old.scale if old.type == "decimal" else len(str(_largest(old)))
        return keeps_sign and new.scale >= old.scale and new.length - new.scale >= digits
    if old.type in ("float", "double") and new.type in (old.type, "double"):
        return keeps_sign and not new.length
    if old.type in ("datetime", "timestamp", "time"):
        # MySQL converts a TIMESTAMP by way of local time, where an hour may come twice. It then logs the zone.
        has_one_offset = dialect.time_zone[:1] in ("", "+", "-") or dialect.time_zone.upper() == "UTC"
        return new.type == old.type and new.scale >= old.scale and (has_one_offset or old.type != "timestamp")
    if old.type in ("enum", "set"):
        return new.type == old.type and (old.concealed == "excluded" or _keeps_labels(old, new))
    if old.type == "char" and new.type != "char" and dialect.has(PAD_CHAR_TO_FULL_LENGTH):
        return False
    if any(old.type in family and new.type in family for family in (_TEXTS, _BINARIES)):
        return _has_room(old, new)
    return old.type == new.type == "year" and 2 not in (old.length, new.length)


def _largest(column: ColumnDefinition) -> int:
    return (1 << (8 * INTEGER_BYTES[column.type] - (not column.unsigned))) - 1


def _keeps_labels(old: ColumnDefinition, new: ColumnDefinition) -> bool:
    if old.binary_labels or None in old.labels or new.labels[: len(old.labels)] != old.labels:
        return False
    # A rebuild finds each value by its text, and takes the first label that the collation calls equal.
    folded = {fold_label(str(label), new.collation) for label in old.labels}
    return len(folded) == len(old.labels) and not (new.type == "set" and "" in new.labels)


def _has_room(old: ColumnDefinition, new: ColumnDefinition) -> bool:
    if new.type == "binary":  # It pads with zero bytes.
        return False
    if new.type not in CAPACITY:
        strips_spaces = new.type == "char" and old.type != "char"
        return old.type not in CAPACITY and new.length >= old.length and not strips_spaces
    size = CAPACITY.get(old.type, old.length * BYTES_PER_CHARACTER.get(old.charset, 4 if old.charset else 1))
    return new.type == "longtext" or size * _GROWTH.get((old.charset, new.charset), 1) <= CAPACITY[new.type]


def converted(column: ColumnDefinition, encoding: Encoding) -> ColumnDefinition:
    """The column after CONVERT TO CHARACTER SET, which grows a TEXT to hold as many characters as before."""
    if not column.charset:
        return column
    result = replace(column, charset=encoding.charset, collation=encoding.collation)
    if column.charset == encoding.charset:
        return result
    if (column.charset, encoding.charset) not in _GROWTH:
        raise NotReplayableError(f"column {column.name} got a character set that may change its values")
    if not all(label is not None and label.isascii() for label in column.labels):
        # Some servers keep the labels' bytes and so change their meaning.
        raise NotReplayableError(f"the labels of column {column.name} were converted")
    if column.type in TEXT_TYPES:
        characters = CAPACITY[column.type] // BYTES_PER_CHARACTER[column.charset]
        result = replace(result, type=lob_type(characters, encoding.charset))
    check_size(result)
    return result
