"""CAST as Flink does it, and the common type of several values."""

from collections.abc import Sequence
from datetime import timedelta
from functools import reduce

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind, common_type
from sync_project.model.zones import zone_named
from sync_project.query.values import (
    BINARIES,
    BOOLEAN,
    BYTES,
    DOUBLE,
    FLOATS,
    INTEGERS,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    TEXT,
    TEXTS,
    TIMESTAMP,
    TINYINT,
    Value,
    quoted,
    sql_type,
    typed,
)

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_CLOCK = r"([01]?\d|2[0-3]):\d\d?(:\d\d?(\.\d{1,9})?)?"
_SPELLINGS = {
    **dict.fromkeys(INTEGERS, r"[+-]?\d+(\.\d*)?"),
    **dict.fromkeys(FLOATS, _NUMBER + "|NaN|[+-]?Infinity"),
    **dict.fromkeys(MOMENTS, rf"\d{{4}}-\d\d?-\d\d?([ T]{_CLOCK})?"),
    Kind.DECIMAL: _NUMBER,
    Kind.DURATION: _CLOCK,
    Kind.BOOLEAN: "(?i)t|true|y|yes|1|f|false|n|no|0",
}


def _offset(zone: str) -> int | None:
    """Returns a fixed zone's offset in seconds, and None for a zone whose offset varies."""
    try:
        offset = timedelta() if zone == "UTC" else zone_named(zone).utcoffset(None)
    except (ValueError, LookupError, OSError):
        raise TableError(
            f"There is no time zone {zone!r}.", "Write one like Asia/Shanghai or +08:00."
        ) from None
    return None if offset is None else int(offset.total_seconds())


def to_local(instant: object, zone: str) -> str:
    if (offset := _offset(zone)) is not None:
        return f"({instant} + to_seconds({offset}))"
    return f"timezone({quoted(zone)}, make_timestamptz(epoch_us({instant})))"


def to_instant(local: object, zone: str) -> str:
    """A time that comes twice is the earlier one, as in Java. DuckDB would take the later."""
    if (offset := _offset(zone)) is not None:
        return f"({local} - to_seconds({offset}))"
    later = f"make_timestamp(epoch_us(timezone({quoted(zone)}, wall)))"
    earlier = f"make_timestamp(epoch_us(timezone({quoted(zone)}, wall - INTERVAL 1 DAY)) + 86400000000)"
    choice = f"CASE WHEN {to_local(earlier, zone)} = wall THEN {earlier} ELSE {later} END"
    return f"list_transform([{local}], lambda wall: {choice})[1]"


def cast(value: Value, wanted: DataType, zone: str, *, trying: bool = False) -> Value:
    have, kind = value.kind, wanted.kind
    verb, name = "TRY_CAST" if trying else "CAST", sql_type(wanted)
    if value.null:
        return typed("NULL", wanted)
    if value.type == wanted and not value.text:
        return value
    if kind in TEXTS:
        text = _text(value, zone, trying)
        return Value(f"left({text}, {wanted.length})" if wanted.length else text, wanted)
    if kind in BINARIES and have in TEXTS | BINARIES:
        return Value(f"encode({value})" if have in TEXTS else value.sql, wanted)
    if have in TEXTS and kind in _SPELLINGS:
        return _parsed(value, wanted, zone, trying)
    if kind in NUMBERS and have in NUMBERS | {Kind.BITS}:
        sql = value.text or value.sql
        if kind is Kind.BOOLEAN:
            sql = f"{value} <> 0"
        elif kind in INTEGERS and (have in FLOATS or value.type.scale):
            sql = f"split_part({sql}, '.', 1)" if value.text else f"trunc({sql})"
        elif (kind is Kind.DECIMAL and have in FLOATS) or (
            kind in FLOATS and have is Kind.DECIMAL and (value.type.length > 15 or kind is Kind.FLOAT)
        ):
            sql = f"CAST({sql} AS VARCHAR)"  # Casting through text gives the nearest possible value.
        return Value(f"{verb}({sql} AS {name})", wanted)
    if have in MOMENTS and kind in MOMENTS | {Kind.DURATION}:
        sql = f"CAST({value} AS TIMESTAMP)"
        if (have is Kind.INSTANT) != (kind is Kind.INSTANT):
            sql = to_local(sql, zone) if have is Kind.INSTANT else to_instant(sql, zone)
        if kind is Kind.DATE:
            return typed(sql, wanted)
        if kind is Kind.DURATION:
            return cast(Value(f"epoch_us(CAST({sql} AS TIME))", DataType(kind, scale=6)), wanted, zone)
        if wanted.scale < value.type.scale:
            sql = f"time_bucket(to_microseconds({10 ** (6 - wanted.scale)}), {sql})"
        return Value(sql, wanted)
    if have is kind is Kind.DURATION:
        step = 10 ** (6 - wanted.scale)
        return Value(f"({value} // {step} * {step})", wanted)
    raise TableError(f"{value.type} cannot be cast to {wanted}.", "See docs/expressions.md for the casts.")


def _parsed(value: Value, wanted: DataType, zone: str, trying: bool) -> Value:
    """DuckDB reads more spellings than Flink, such as 0x10 and 'epoch', so the spelling is checked first."""
    kind, text = wanted.kind, f"trim({value}, ' \t\r\n')"
    if kind in INTEGERS:
        sql = f"TRY_CAST(split_part({text}, '.', 1) AS {sql_type(wanted)})"
    elif kind in MOMENTS:
        sql = cast(Value(f"TRY_CAST({text} AS TIMESTAMP)", TIMESTAMP), wanted, zone).sql
    elif kind is Kind.DURATION:
        sql = cast(Value(f"epoch_us(TRY_CAST({text} AS TIME))", DataType(kind, scale=6)), wanted, zone).sql
    else:
        sql = f"TRY_CAST({text} AS {sql_type(wanted)})"
    sql = f"CASE WHEN regexp_full_match({text}, '{_SPELLINGS[kind]}') THEN {sql} END"
    if trying:
        return Value(sql, wanted)
    refusal = f"error('the text ''' || left({value}, 80) || ''' is no {wanted}')"
    return Value(f"coalesce({sql}, CASE WHEN {value} IS NOT NULL THEN {refusal} END)", wanted)


def _text(value: Value, zone: str, trying: bool) -> str:
    kind, scale, plain = value.kind, value.type.scale, f"CAST({value} AS VARCHAR)"
    fraction = scale + 1 if scale else 0
    if value.text or kind in TEXTS:
        return value.text or value.sql
    if kind is Kind.BOOLEAN:
        return f"upper({plain})"
    if kind is Kind.DECIMAL and scale == value.type.length:
        return f"replace({plain}, '.', '0.')"
    if kind in FLOATS:
        return _float_text(value)
    if kind in (Kind.DATETIME, Kind.INSTANT):
        local = cast(value, TIMESTAMP, zone)
        return f"left(strftime({local}, '%Y-%m-%d %H:%M:%S.%f'), {19 + fraction})"
    if kind is Kind.DURATION:
        rest = f"left(strftime(make_timestamp(abs({value})), ':%M:%S.%f'), {6 + fraction})"
        return f"(if({value} < 0, '-', '') || printf('%02d', abs({value}) // 3600000000) || {rest})"
    if kind in BINARIES:
        return f"TRY(decode({value}))" if trying else f"decode({value})"
    return plain


def _float_text(value: Value) -> str:
    """Formats a float as Java does: 1.0E7, where DuckDB has 10000000.0."""
    text = "CAST(abs(number) AS VARCHAR)"
    digits = f"trim(regexp_replace({text}, 'e.*|\\.', '', 'g'), '0')"
    exponent = (
        f"CASE WHEN contains({text}, 'e') THEN CAST(split_part({text}, 'e', 2) AS INT)"
        f" WHEN abs(number) >= 1 THEN strpos({text}, '.') - 2"
        f" ELSE length(ltrim({text}, '0.')) - length({text}) + 1 END"
    )
    return (
        f"list_transform([{value}], lambda number: CASE WHEN isnan(number) THEN 'NaN'"
        " WHEN isinf(number) THEN if(number < 0, '-Infinity', 'Infinity')"
        " WHEN number = 0 OR abs(number) >= 0.001 AND abs(number) < 1e7 THEN CAST(number AS VARCHAR)"
        f" ELSE if(number < 0, '-', '') || left({digits}, 1) || '.'"
        f" || coalesce(nullif(substr({digits}, 2), ''), '0') || 'E' || ({exponent}) END)[1]"
    )


def number(value: Value) -> Value:
    if value.null or value.kind is Kind.BOOLEAN:
        return typed(value.sql, TINYINT)
    if value.kind is Kind.BITS:
        return typed(value.sql, DataType(Kind.DECIMAL, 20))
    if value.kind not in NUMBERS:
        raise TableError(f"A number is needed here, not {value.type}.", "Convert it with CAST.")
    return value


def condition(value: Value) -> Value:
    """An integer serves as a flag, as TINYINT(1) does in MySQL."""
    if not value.null and value.kind not in INTEGERS | {Kind.BOOLEAN}:
        raise TableError(f"A condition is needed here, not {value.type}.", "Compare it with something.")
    return cast(value, BOOLEAN, "UTC")


def _common(first: DataType, second: DataType) -> DataType:
    kinds = {first.kind, second.kind}
    if first == second:
        return first
    if kinds <= TEXTS:
        return common_type(first, second) or TEXT
    if kinds <= NUMBERS:
        found = common_type(first, second) or DOUBLE
        if found.length <= MOST_DIGITS:
            return found
        # A value that is too large fails instead of being rounded.
        return DataType(Kind.DECIMAL, MOST_DIGITS, found.scale)
    if kinds <= MOMENTS:
        kind = Kind.INSTANT if Kind.INSTANT in kinds else Kind.DATETIME
        return DataType(kind, scale=max(first.scale, second.scale))
    if kinds <= BINARIES:
        return BYTES
    if kinds == {Kind.DURATION}:
        return DataType(Kind.DURATION, scale=max(first.scale, second.scale))
    if kinds & TEXTS and (times := kinds & (MOMENTS | {Kind.DURATION})):
        kind = times.pop()
        return DataType(kind, scale=0 if kind is Kind.DATE else 6)
    raise TableError(f"{first} and {second} do not go together.", "Convert one of them with CAST.")


def unified(values: Sequence[Value], zone: str) -> list[Value]:
    values = [number(value) if value.kind is Kind.BITS else value for value in values]
    types = [value.type for value in values if not value.null]
    if not types:
        return list(values)
    common = reduce(_common, types)
    return [cast(value, common, zone) for value in values]
