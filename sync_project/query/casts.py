"""CAST as Flink does it."""

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.java import floats, strings
from sync_project.query.row_functions import by_row
from sync_project.query.spellings import SPELLED, parsed
from sync_project.query.values import (
    BINARIES,
    BOOLEAN,
    FLOATS,
    INTEGERS,
    MOMENTS,
    NUMBERS,
    TEXTS,
    TIMESTAMP,
    TINYINT,
    Value,
    quoted,
    sql_type,
    typed,
)
from sync_project.query.zones import to_instant, to_local

_large_text = by_row(floats.large_text, "di", "s")
_tiny_text = by_row(floats.tiny_text, "d", "s")
decode = by_row(strings.decode, "xs", "s")


def cast(value: Value, wanted: DataType, zone: str, *, trying: bool = False) -> Value:
    have, kind = value.kind, wanted.kind
    verb, name = "TRY_CAST" if trying else "CAST", sql_type(wanted)
    if value.null:
        return typed("NULL", wanted)
    if value.type == wanted and not value.text:
        return value
    if kind in TEXTS:
        text = _text(value, zone)
        return Value(f"left({text}, {wanted.length})" if wanted.length else text, wanted)
    if kind in BINARIES and have in TEXTS | BINARIES:
        return Value(f"encode({value})" if have in TEXTS else value.sql, wanted)
    if have in TEXTS and kind in SPELLED:
        return _parsed(value, wanted, zone, trying)
    if kind in NUMBERS and have in NUMBERS | {Kind.BITS}:
        sql = value.text or value.sql
        if kind is Kind.BOOLEAN:
            sql = f"{value} <> 0"
        elif kind in INTEGERS and (have in FLOATS or value.type.scale):
            sql = f"split_part({sql}, '.', 1)" if value.text else f"trunc({sql})"
        elif kind is Kind.DECIMAL and have in FLOATS:  # Flink rounds the digits of the double as printed.
            sql = f"CAST(CAST({sql} AS DOUBLE) AS VARCHAR)"
        elif kind in FLOATS and have is Kind.DECIMAL and (value.type.length > 15 or kind is Kind.FLOAT):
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
    if have is Kind.DURATION and kind in (Kind.DATETIME, Kind.INSTANT):
        return cast(Value(f"make_timestamp({value})", TIMESTAMP), wanted, zone)
    if have is kind is Kind.DURATION:
        step = 10 ** (6 - wanted.scale)
        return Value(f"({value} // {step} * {step})", wanted)
    raise TableError(f"{value.type} cannot be cast to {wanted}.", "See docs/expressions.md for the casts.")


def _parsed(value: Value, wanted: DataType, zone: str, trying: bool) -> Value:
    sql = cast(parsed(value, wanted, tolerant=not trying), wanted, zone).sql
    if trying:
        return Value(sql, wanted)
    refusal = f"error('the text ''' || left({value}, 80) || ''' is no {wanted}')"
    return Value(f"coalesce({sql}, CASE WHEN {value} IS NOT NULL THEN {refusal} END)", wanted)


def _text(value: Value, zone: str) -> str:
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
        return f"coalesce(TRY(decode({value})), {decode(value, quoted('UTF-8'))})"
    return plain


def _float_text(value: Value) -> str:
    """Formats a float as Java does: 1.0E7, where DuckDB has 10000000.0."""
    text, bits = "CAST(abs(number) AS VARCHAR)", 24 if value.kind is Kind.FLOAT else 53
    digits = f"trim(regexp_replace({text}, 'e.*|\\.', '', 'g'), '0')"
    exponent = (
        f"CASE WHEN contains({text}, 'e') THEN CAST(split_part({text}, 'e', 2) AS INT)"
        f" WHEN abs(number) >= 1 THEN strpos({text}, '.') - 2"
        f" ELSE length(ltrim({text}, '0.')) - length({text}) + 1 END"
    )
    return (
        f"list_transform([{value}], lambda number: CASE WHEN isnan(number) THEN 'NaN'"
        " WHEN isinf(number) THEN if(number < 0, '-Infinity', 'Infinity')"
        f" WHEN abs(number) >= {2**bits} THEN {_large_text('number', bits)}"
        " WHEN number = 0 OR abs(number) >= 0.001 AND abs(number) < 1e7 THEN CAST(number AS VARCHAR)"
        f" WHEN abs(number) < {9.9e-44 if bits == 24 else 1e-322} THEN {_tiny_text('number')}"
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
