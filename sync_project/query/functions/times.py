"""The clock, and the fields of a time."""

import math

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast
from sync_project.query.functions.arguments import local, moment_of, template
from sync_project.query.functions.intervals import MICROSECONDS, MONTHS, check_unit
from sync_project.query.values import (
    BIGINT,
    DATE,
    INT,
    TIMESTAMP,
    Call,
    Function,
    Value,
    typed,
)

_FIELDS = {
    **{name: name.lower() + "({})" for name in (*MONTHS, "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")},
    **{name: name.lower() + "({})" for name in ("ISODOW", "ISOYEAR", "DECADE", "CENTURY", "MILLENNIUM")},
    "MILLISECOND": "millisecond({}) % 1000",
    "MICROSECOND": "microsecond({}) % 1000000",
    "NANOSECOND": "microsecond({}) % 1000000 * 1000",
    "DOY": "dayofyear({})",
    "DOW": "dayofweek({}) + 1",
    "EPOCH": "epoch_us(date_trunc('second', {})) // 1000000",
}
_FIELD_FUNCTIONS = {
    **{name: name for name in (*MONTHS, "WEEK", "HOUR", "MINUTE", "SECOND")},
    "DAYOFYEAR": "DOY",
    "DAYOFMONTH": "DAY",
    "DAYOFWEEK": "DOW",
}
# The years that each of these has, and the year in which one starts.
_LONG_UNITS = {"DECADE": (10, 0), "CENTURY": (100, 1), "MILLENNIUM": (1000, 1)}
NOW = Value("make_timestamp(epoch_ms(now()) * 1000)", DataType(Kind.INSTANT, scale=3))
BARE_CLOCKS = {
    "CURRENT_TIMESTAMP": NOW.type,
    "LOCALTIMESTAMP": DataType(Kind.DATETIME, scale=3),
    "CURRENT_DATE": DATE,
    "CURRENT_TIME": DataType(Kind.DURATION),
    "LOCALTIME": DataType(Kind.DURATION),
}


def _extract(call: Call) -> Value:
    field, value = _FIELD_FUNCTIONS.get(call.node.name) or call.node.words[0], call[0]
    if field not in _FIELDS:
        raise TableError(f"{field} cannot be extracted.", f"Use one of {', '.join(_FIELDS)}.")
    if value.kind is Kind.DURATION and field in ("HOUR", "MINUTE", "SECOND"):
        return typed(f"{value} // {MICROSECONDS[field]}" + ("" if field == "HOUR" else " % 60"), BIGINT)
    if value.kind is Kind.DURATION and field.endswith("SECOND"):
        value = cast(value, TIMESTAMP, call.zone)
    return typed(_FIELDS[field].format(local(value, call.zone)), BIGINT)


def _to_days(wall: Value, unit: str, *, up: bool) -> str:
    """Flink ignores the time of day here. Its weeks start on Sunday."""
    day = f"date_trunc('day', {wall})"
    if unit in _LONG_UNITS:
        years, first = _LONG_UNITS[unit]
        return f"make_date(((year({wall}) - {first}) // {years} + {int(up)}) * {years} + {first}, 1, 1)"
    start = f"date_trunc('{unit}', {wall})"
    if unit == "WEEK":
        start = f"(date_trunc('week', {wall} + INTERVAL 1 DAY) - INTERVAL 1 DAY)"
    # Of the quarters' first days, only 1 January is its own ceiling.
    stays = f"dayofyear({wall}) = 1" if unit == "QUARTER" else f"{start} = {day}"
    return f"if({stays}, {start}, {start} + INTERVAL 1 {unit})" if up else start


def to_unit(call: Call) -> Value:
    """Translates FLOOR and CEIL of a time."""
    unit, up = call.node.words[0], call.node.name != "FLOOR"
    if unit not in _LONG_UNITS:
        check_unit(unit)
    within_day = MICROSECONDS.get(unit, math.inf) < MICROSECONDS["DAY"]
    is_time = call[0].kind is Kind.DURATION and within_day
    moment = cast(call[0], TIMESTAMP, call.zone) if is_time else moment_of(call[0], call.zone)
    wall = local(moment, call.zone)
    if within_day or unit == "DAY":
        sql = f"date_trunc('{unit}', {wall})"
        if up and unit == "DAY" and moment.kind is Kind.DATE:  # To Flink, a date's ceiling is the next day.
            sql = f"{sql} + INTERVAL 1 DAY"
        elif up:
            seen = wall if unit in ("MILLISECOND", "MICROSECOND") else f"date_trunc('millisecond', {wall})"
            sql = f"if({sql} = {seen}, {sql}, {sql} + INTERVAL 1 {unit})"
    else:
        sql = _to_days(wall, unit, up=up)
    rounded = typed(sql, TIMESTAMP)
    if within_day and moment.kind is Kind.INSTANT:  # The wall clock may show this hour twice.
        return Value(f"({moment} + to_microseconds(epoch_us({rounded}) - epoch_us({wall})))", moment.type)
    return cast(rounded, call[0].type if is_time else moment.type, call.zone)


def _clock(call: Call) -> Value:
    return cast(NOW, BARE_CLOCKS.get(call.node.name, NOW.type), call.zone)


TIME_FUNCTIONS = {
    **dict.fromkeys((*BARE_CLOCKS, "NOW", "PROCTIME", "CURRENT_ROW_TIMESTAMP"), Function(_clock, 0, 0, True)),
    **dict.fromkeys((*_FIELD_FUNCTIONS, "EXTRACT"), Function(_extract, 1, 1)),
    "DATEDIFF": template("tt", INT, "CAST({0} AS DATE) - CAST({1} AS DATE)"),
    "LAST_DAY": template("t", DATE, "last_day({0})"),
}
