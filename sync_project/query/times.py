"""Dates, times and intervals."""

import re

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast, number, to_instant, to_local
from sync_project.query.values import (
    BIGINT,
    DATE,
    INSTANT,
    INTEGERS,
    MOMENTS,
    TEXT,
    TEXTS,
    TIMESTAMP,
    Call,
    Function,
    Value,
    quoted,
    typed,
)

_MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
_MICROSECONDS = {
    "WEEK": 604_800_000_000, "DAY": 86_400_000_000, "HOUR": 3_600_000_000, "MINUTE": 60_000_000,
    "SECOND": 1_000_000, "MILLISECOND": 1000, "MICROSECOND": 1,
}  # fmt: skip
_FIELDS = {
    **{name: name.lower() + "({})" for name in (*_MONTHS, "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")},
    **{name: name.lower() + "({})" for name in ("MILLISECOND", "MICROSECOND", "ISODOW", "ISOYEAR")},
    "DOY": "dayofyear({})",
    "DOW": "dayofweek({}) + 1",
    "EPOCH": "epoch_us(date_trunc('second', {})) // 1000000",
}
_FIELD_FUNCTIONS = {
    **{name: name for name in (*_MONTHS, "WEEK", "HOUR", "MINUTE", "SECOND")},
    "DAYOFYEAR": "DOY",
    "DAYOFMONTH": "DAY",
    "DAYOFWEEK": "DOW",
}
_LETTERS = {
    "yyyy": "%Y", "uuuu": "%Y", "y": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m",
    "dd": "%d", "d": "%-d", "DDD": "%j", "D": "%-j", "EEEE": "%A", "EEE": "%a", "EE": "%a", "E": "%a",
    "HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I", "a": "%p", "mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S",
    "SSS": "%g", "SSSSSS": "%f",
}  # fmt: skip
_STANDARD = "yyyy-MM-dd HH:mm:ss"
_NOW = Value("make_timestamp(epoch_ms(now()) * 1000)", DataType(Kind.INSTANT, scale=3))
BARE_CLOCKS = {
    "CURRENT_TIMESTAMP": _NOW.type,
    "LOCALTIMESTAMP": DataType(Kind.DATETIME, scale=3),
    "CURRENT_DATE": DATE,
    "CURRENT_TIME": DataType(Kind.DURATION),
    "LOCALTIME": DataType(Kind.DURATION),
}


def _pattern(call: Call, index: int, default: str = _STANDARD) -> str:
    """Translates a Java date pattern to strftime's."""

    def translated(found: re.Match[str]) -> str:
        part = found[0]
        if not found[1]:
            inner = part[1:-1].replace("''", "'") or "'" if len(part) > 1 else part
            return inner.replace("%", "%%")
        if part not in _LETTERS:
            raise TableError(f"{part} is not supported in a date pattern.", f"Use {', '.join(_LETTERS)}.")
        return _LETTERS[part]

    return quoted(
        re.sub(r"([A-Za-z])\1*|'(?:[^']|'')*'|%", translated, call.literal(index, "pattern", default))
    )


def _moment(value: Value, zone: str) -> Value:
    if value.null or value.kind in TEXTS:
        return cast(value, TIMESTAMP, zone)
    if value.kind not in MOMENTS:
        raise TableError(f"A date or a timestamp is needed here, not {value.type}.", "Convert it with CAST.")
    return value


def local(value: Value, zone: str) -> Value:
    return cast(_moment(value, zone), TIMESTAMP, zone)


def _check_unit(unit: str) -> None:
    if unit not in _MONTHS | _MICROSECONDS:
        raise TableError(f"{unit} is no unit of time.", f"Use one of {', '.join(_MONTHS | _MICROSECONDS)}.")


def interval(amount: str, unit: str) -> Value:
    _check_unit(unit)
    if unit == "SECOND" and re.fullmatch(r"[+-]?\d{1,12}\.\d{1,6}", amount):
        whole, fraction = amount.split(".")
        amount, unit = whole + fraction.ljust(6, "0"), "MICROSECOND"
    if not re.fullmatch(r"[+-]?\d{1,18}", amount.strip()):
        raise TableError(
            f"{amount!r} is no whole number of the unit {unit}.", "Write it like INTERVAL '3' DAY."
        )
    return Value(f"CAST({int(amount)} AS BIGINT)", BIGINT, unit=unit)


def shifted(moment: Value, amount: str, unit: str, zone: str) -> Value:
    _check_unit(unit)
    step = _MICROSECONDS.get(unit, 0)
    scale = max(moment.type.scale, {1: 6, 1000: 3}.get(step, 0))
    if moment.kind is Kind.DURATION and step:
        day = _MICROSECONDS["DAY"]
        return Value(
            f"((({moment} + {amount} * {step}) % {day} + {day}) % {day})", DataType(moment.kind, scale=scale)
        )
    moment = _moment(moment, zone)
    span = (
        f"to_microseconds({amount} * {step})"
        if step
        else f"to_months(CAST({amount} * {_MONTHS[unit]} AS INT))"
    )
    kind = Kind.DATETIME if moment.kind is Kind.DATE and step % _MICROSECONDS["DAY"] else moment.kind
    return typed(f"{moment} + {span}", DataType(kind, scale=max(scale, moment.type.scale)))


def with_interval(call: Call) -> Value:
    """Translates an operator that has an interval on one side."""
    name = call.node.name
    span, other = (call[0], call[-1]) if call[0].unit else (call[-1], call[0])
    if name == "NEGATIVE":
        return Value(f"(-({span}))", BIGINT, unit=span.unit)
    if name == "*" and not other.unit and other.kind in INTEGERS:
        return Value(f"({span} * {other})", BIGINT, unit=span.unit)
    if not other.unit and (name == "+" or (name == "-" and call[1].unit)):
        return shifted(other, f"({name}({span}))", span.unit, call.zone)
    raise TableError("An interval can only be added to a time, taken from one, or multiplied by an integer.")


def _add(call: Call) -> Value:
    if number(call[0]).kind not in INTEGERS:
        raise TableError("TIMESTAMPADD needs a whole number of units.", "Convert it with CAST.")
    return shifted(call[1], cast(call[0], BIGINT, call.zone).sql, call.node.words[0], call.zone)


def _difference(call: Call) -> Value:
    unit = call.node.words[0]
    _check_unit(unit)
    both_instants = call[0].kind is call[1].kind is Kind.INSTANT
    start, end = (value if both_instants else local(value, call.zone) for value in call.arguments)
    if unit in _MONTHS:
        return typed(f"date_sub('month', {start}, {end}) // {_MONTHS[unit]}", DataType(Kind.INT))
    sql = f"(epoch_us({end}) - epoch_us({start})) // {_MICROSECONDS[unit]}"
    return typed(sql, BIGINT if _MICROSECONDS[unit] < 1_000_000 else DataType(Kind.INT))


def _extract(call: Call) -> Value:
    field, value = _FIELD_FUNCTIONS.get(call.node.name) or call.node.words[0], call[0]
    if field not in _FIELDS:
        raise TableError(f"{field} cannot be extracted.", f"Use one of {', '.join(_FIELDS)}.")
    if value.kind is Kind.DURATION and field in ("HOUR", "MINUTE", "SECOND"):
        return typed(f"{value} // {_MICROSECONDS[field]}" + ("" if field == "HOUR" else " % 60"), BIGINT)
    moment = value if field == "EPOCH" and value.kind is Kind.INSTANT else local(value, call.zone)
    return typed(_FIELDS[field].format(moment), BIGINT)


def to_unit(call: Call) -> Value:
    """Translates FLOOR and CEIL of a time. As in Flink, a week starts on Sunday."""
    unit, moment = call.node.words[0], _moment(call[0], call.zone)
    _check_unit(unit)
    wall = local(moment, call.zone)
    sql = f"CAST(date_trunc('{unit}', {wall}) AS TIMESTAMP)"
    if unit == "WEEK":
        sql = f"(date_trunc('week', {wall} + INTERVAL 1 DAY) - INTERVAL 1 DAY)"
    if call.node.name != "FLOOR":
        sql = f"if({sql} = {wall}, {wall}, {sql} + INTERVAL 1 {unit})"
    return cast(Value(sql, TIMESTAMP), moment.type, call.zone)


def _read(call: Call) -> Value:
    """Parses text as a timestamp, and gives NULL if that fails."""
    if len(call) == 1:
        return cast(cast(call[0], TEXT, call.zone), TIMESTAMP, call.zone, trying=True)
    pattern, text = _pattern(call, 1), cast(call[0], TEXT, call.zone)
    if "%y" in pattern:
        raise TableError(
            "A year of two digits (yy) cannot be read.", "Put the century before it, and use yyyy."
        )
    return typed(
        f"CASE WHEN regexp_matches({text}, '\\d') THEN try_strptime({text}, {pattern}) END", TIMESTAMP
    )


def _unix_timestamp(call: Call) -> Value:
    moment = _NOW if not len(call) else call[0] if call[0].kind in MOMENTS else _read(call)
    return typed(_FIELDS["EPOCH"].format(cast(moment, INSTANT, call.zone)), BIGINT)


def _from_unixtime(call: Call) -> Value:
    instant = f"make_timestamp({cast(number(call[0]), BIGINT, call.zone)} * 1000000)"
    return Value(f"strftime({to_local(instant, call.zone)}, {_pattern(call, 1)})", TEXT)


def _from_epoch(call: Call) -> Value:
    precision = call.whole_literal(1, "precision", 3)
    if precision not in (0, 3):
        raise TableError("The precision of TO_TIMESTAMP_LTZ must be 0, for seconds, or 3, for milliseconds.")
    exact = cast(number(call[0]), DataType(Kind.DECIMAL, 30, 6), call.zone)
    return Value(f"epoch_ms(CAST(trunc({exact} * {10 ** (3 - precision)}) AS BIGINT))", _NOW.type)


def _convert_zone(call: Call) -> Value:
    zones = [re.sub(r"^(GMT|UTC)(?=[+-]\d\d:)", "", call.literal(index, "time zone")) for index in (1, 2)]
    wall = cast(call[0], TIMESTAMP, call.zone, trying=True)
    return Value(f"strftime({to_local(to_instant(wall, zones[0]), zones[1])}, '%Y-%m-%d %H:%M:%S')", TEXT)


def _clock(call: Call) -> Value:
    return cast(_NOW, BARE_CLOCKS.get(call.node.name, _NOW.type), call.zone)


TIME_FUNCTIONS = {
    **dict.fromkeys((*BARE_CLOCKS, "NOW", "PROCTIME", "CURRENT_ROW_TIMESTAMP"), Function(_clock, 0, 0, True)),
    **dict.fromkeys((*_FIELD_FUNCTIONS, "EXTRACT"), Function(_extract, 1, 1)),
    "TIMESTAMPADD": Function(_add, 2, 2),
    "TIMESTAMPDIFF": Function(_difference, 2, 2),
    "DATE_FORMAT": Function(
        lambda c: Value(f"strftime({local(c[0], c.zone)}, {_pattern(c, 1)})", TEXT), 2, 2
    ),
    "TO_DATE": Function(lambda c: cast(_read(c), DATE, c.zone), 1, 2),
    "TO_TIMESTAMP": Function(lambda c: cast(_read(c), DataType(Kind.DATETIME, scale=3), c.zone), 1, 2),
    "TO_TIMESTAMP_LTZ": Function(_from_epoch, 1, 2),
    "UNIX_TIMESTAMP": Function(_unix_timestamp, 0, 2),
    "FROM_UNIXTIME": Function(_from_unixtime, 1, 2),
    "CONVERT_TZ": Function(_convert_zone, 3, 3),
}
