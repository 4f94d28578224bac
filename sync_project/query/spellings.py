"""Reads text as a number, a boolean or a time. DuckDB knows more spellings than Flink, such as 0x10 and 'epoch'."""

from sync_project.model.types import DataType, Kind
from sync_project.query.java import decimals, time_casts
from sync_project.query.row_functions import by_row
from sync_project.query.values import FLOATS, INTEGERS, MOMENTS, NUMBERS, TIMESTAMP, Value, quoted, sql_type

SPELLED = NUMBERS | MOMENTS | {Kind.DURATION}
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_INTEGER, _FRACTION = r"[+-]?\d+(\.\d*)?", r"[+-]?\.\d*"
_DAY = r"[1-9]\d{3}-\d\d?-\d\d?"
_CLOCK = r"([01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d(\.\d{1,9})?"
_SHORT_CLOCK = r"([01]?\d|2[0-3]):\d\d?(:\d\d?(\.\d{1,9})?)?"
_ascii_digits = by_row(decimals.ascii_digits, "s", "s")
_to_date = by_row(time_casts.to_date, "s", "i")
_to_timestamp = by_row(time_casts.to_timestamp, "s", "i")
_to_time = by_row(time_casts.to_time, "s", "i")


def _when(text: object, spelling: str, sql: str) -> str:
    return f"CASE WHEN regexp_full_match({text}, {quoted(spelling)}) THEN {sql} END"


def plain_moment(value: Value) -> Value:
    """Fails for all but the spelling that every server reads alike. To MySQL the year of 24-01-02 is 2024."""
    usual = _when(value, f"{_DAY}([ T]{_SHORT_CLOCK})?", f"TRY_CAST({value} AS TIMESTAMP)")
    refusal = f"error('the text ''' || left({value}, 80) || ''' is no time like 2024-01-31 12:00:00')"
    return Value(f"coalesce({usual}, CASE WHEN {value} IS NOT NULL THEN {refusal} END)", TIMESTAMP)


def parsed(value: Value, wanted: DataType, *, tolerant: bool) -> Value:
    """Gives NULL for other text. `tolerant` adds clear spellings on which Flink's CAST would fail."""
    kind, name = wanted.kind, sql_type(wanted)
    trimmed = f"trim({value}, ' \t\r\n')"
    if kind in INTEGERS:
        text = trimmed if tolerant else f"trim({value}, ' ')"
        whole = f"TRY_CAST(split_part({text}, '.', 1) AS {name})"
        return Value(f"coalesce({_when(text, _INTEGER, whole)}, {_when(text, _FRACTION, '0')})", wanted)
    if kind in FLOATS:
        usual = _when(trimmed, _NUMBER + "|[+-]?(NaN|Infinity)", f"TRY_CAST({trimmed} AS {name})")
        suffixed = _when(trimmed, _NUMBER + "[dDfF]", f"TRY_CAST(left({trimmed}, -1) AS {name})")
        hexadecimal = _when(
            trimmed, r"(?i)[+-]?0x[\da-f.]+p[+-]?\d+[df]?", "error('a number is in hexadecimal')"
        )
        return Value(f"coalesce({usual}, {suffixed}, {hexadecimal})", wanted)
    if kind is Kind.DECIMAL:
        if wanted.length > 18:  # Flink has BigDecimal read these, which knows the digits of every script.
            trimmed = f"if(strlen({value}) = length({value}), {trimmed}, {_ascii_digits(trimmed)})"
        return Value(_when(trimmed, _NUMBER, f"TRY_CAST({trimmed} AS {name})"), wanted)
    if kind is Kind.BOOLEAN:
        text = trimmed if tolerant else value.sql
        return Value(_when(text, "(?i)t|true|y|yes|1|f|false|n|no|0", f"TRY_CAST({text} AS {name})"), wanted)
    if kind is Kind.DURATION:
        usual = _when(value, _CLOCK, f"epoch_us(TRY_CAST({value} AS TIME))")
        return Value(f"coalesce({usual}, {_to_time(value)})", DataType(kind, scale=6))
    text, spelling = (
        (trimmed, f"{_DAY}([ T]{_SHORT_CLOCK})?") if tolerant else (value.sql, f"{_DAY}( {_CLOCK})?")
    )
    usual = _when(text, spelling, f"TRY_CAST({text} AS TIMESTAMP)")
    rare = (_to_date if kind is Kind.DATE else _to_timestamp)(value)
    return Value(
        f"coalesce({usual}, CASE WHEN {value} IS NOT NULL THEN make_timestamp({rare}) END)", TIMESTAMP
    )
