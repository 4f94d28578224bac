"""Which StarRocks type holds each of ours, and which changes of type StarRocks can make."""

from dataclasses import dataclass

from sync_project.model.types import DataType, Kind
from sync_project.model.zones import zone_named

LONGEST_TEXT = 1_048_576
_LONGEST_KEY_TEXT = 65_533
_MOST_DIGITS = 38
_INTEGER_DIGITS = {"BOOLEAN": 1, "TINYINT": 3, "SMALLINT": 5, "INT": 10, "BIGINT": 19, "LARGEINT": 38}
_ALIKE = (Kind.BOOLEAN, Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.DATE, Kind.DATETIME)


@dataclass(frozen=True)
class StoredType:
    """`length` counts bytes or digits."""

    name: str
    length: int = 0
    scale: int = 0

    def __str__(self) -> str:
        if self.name == "DECIMAL":
            return f"DECIMAL({self.length}, {self.scale})"
        return f"{self.name}({self.length})" if self.length else self.name

    def holds(self, other: "StoredType") -> bool:
        digits = _INTEGER_DIGITS.get(other.name)
        if digits and self.name in _INTEGER_DIGITS:
            return _INTEGER_DIGITS[self.name] >= digits
        if self.name == "DECIMAL" and (digits or other.name == "DECIMAL"):
            whole = digits or other.length - other.scale
            return self.scale >= other.scale and self.length - self.scale >= whole
        return self.name == other.name and self.length >= other.length

    def can_become(self, other: "StoredType") -> bool:
        """Whether MODIFY COLUMN can make this change with no loss."""
        if (self.name, other.name) in (("FLOAT", "DOUBLE"), ("DATE", "DATETIME")):
            return True
        integers = {self.name, other.name} <= _INTEGER_DIGITS.keys() - {"BOOLEAN"}
        return (integers or self.name == other.name) and other.holds(self)

    @property
    def is_binary(self) -> bool:
        return self.name.upper().startswith(("BINARY", "VARBINARY"))

    @property
    def is_plain(self) -> bool:
        """Whether a load of JSON can fill it with one of our values. Arrays and bitmaps are not."""
        return self.name in ("VARCHAR", "CHAR") or not (self.is_binary or self.data_type.kind is Kind.TEXT)

    @property
    def data_type(self) -> DataType:
        if self.name in ("DECIMAL", "LARGEINT"):
            return DataType(Kind.DECIMAL, self.length or _MOST_DIGITS, self.scale)
        if self.name in ("VARCHAR", "CHAR") and self.length < _LONGEST_KEY_TEXT:
            return DataType(Kind.VARCHAR, self.length)
        if self.name == "DATETIME":
            return DataType(Kind.DATETIME, scale=6)
        kinds = {kind.upper(): kind for kind in (*_ALIKE, Kind.FLOAT, Kind.DOUBLE, Kind.JSON)}
        return DataType(Kind.BINARY if self.is_binary else kinds.get(self.name, Kind.TEXT))


def repeats_hours(zone: str) -> bool:
    """Whether the zone's clocks are ever put back, so that two instants can read the same."""
    return zone_named(zone).utcoffset(None) is None


def stored_type(data_type: DataType, *, in_key: bool, zone: str) -> StoredType:
    kind, length = data_type.kind, data_type.length
    if kind in _ALIKE:
        return StoredType(kind.upper())
    match kind:
        case Kind.DECIMAL if length > _MOST_DIGITS or (in_key and data_type.scale):
            return StoredType("VARCHAR", length + len("-0."))
        case Kind.DECIMAL:
            return StoredType("LARGEINT") if in_key else StoredType("DECIMAL", length, data_type.scale)
        case Kind.BITS if length < 64:
            return StoredType("BIGINT")
        case Kind.BITS:
            return StoredType("LARGEINT") if in_key else StoredType("DECIMAL", 20)
        case Kind.FLOAT | Kind.DOUBLE:
            return StoredType("VARCHAR", 32) if in_key else StoredType(kind.upper())
        case Kind.INSTANT:
            return StoredType("VARCHAR", 32) if in_key and repeats_hours(zone) else StoredType("DATETIME")
        case Kind.DURATION:
            return StoredType("VARCHAR", len("-838:59:59.000000"))
        case Kind.VARCHAR:
            return StoredType("VARCHAR", min(4 * length, LONGEST_TEXT))
    return StoredType("VARCHAR", _LONGEST_KEY_TEXT if in_key else LONGEST_TEXT)


def reported_type(data_type: str, size: str | None, digits: str | None, spelt: str) -> StoredType:
    """From information_schema.columns, which disguises BOOLEAN and LARGEINT as MySQL's types."""
    name = data_type.upper()
    if name == "TINYINT" and size is None:
        return StoredType("BOOLEAN")
    if name == "BIGINT UNSIGNED":
        return StoredType("LARGEINT")
    if name.startswith("DECIMAL"):
        return StoredType("DECIMAL", int(size or 0), int(digits or 0))
    if name in ("VARCHAR", "CHAR"):
        return StoredType(name, int(size or 0))
    plain = name in _INTEGER_DIGITS or name in ("FLOAT", "DOUBLE", "DATE", "DATETIME")
    return StoredType(name if plain else spelt.upper() if spelt.isalpha() else spelt)
