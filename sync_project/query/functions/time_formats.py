"""Times to and from text and epoch numbers. DuckDB does the patterns and values on which it agrees with Java."""

from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast, number
from sync_project.query.functions.arguments import local, texts_of
from sync_project.query.functions.times import NOW
from sync_project.query.java import date_time_formatter, simple_date_format
from sync_project.query.java.date_fields import DAY, MONTHS, SECOND, parts_of
from sync_project.query.row_functions import by_row, checked
from sync_project.query.values import (
    BIGINT,
    DATE,
    DOUBLE,
    FLOATS,
    INSTANT,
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
from sync_project.query.zones import to_instant, to_local

_WRITTEN = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m", "dd": "%d", "d": "%-d",
    "DDD": "%j", "D": "%-j", "EEEE": "%A", "EEE": "%a", "EE": "%a", "E": "%a", "HH": "%H", "H": "%-H",
    "hh": "%I", "h": "%-I", "a": "%p", "mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "SSS": "%g",
}  # fmt: skip
_FINER = {"uuuu": "%Y", "SSSSSS": "%f"}  # These mean something else to SimpleDateFormat.
_READ = {
    "yyyy": r"(?:19[1-9]\d|2\d\d\d)", "MM": r"\d\d", "dd": r"\d\d", "HH": r"(?:[01]\d|2[0-3])", "mm": r"[0-5]\d",
    "ss": r"[0-5]\d", "SSS": r"\d{3}", "SSSSSS": r"\d{6}", "MMM": f"(?:{'|'.join(name[:3] for name in MONTHS)})",
    "M": r"\d\d?", "d": r"\d\d?", "H": r"(?:2[0-3]|[01]?\d)", "m": r"[0-5]?\d", "s": r"[0-5]?\d",
}  # fmt: skip
_FIRST_SECOND, _LAST_SECOND = -62_167_219_200, 253_402_300_799
_write = by_row(date_time_formatter.write, "is", "s")
_read = by_row(date_time_formatter.read, "ss", "i")
_simple_write = by_row(simple_date_format.write, "iss", "s")
_simple_read = by_row(simple_date_format.read, "sssi", "i")
_convert_zone = by_row(simple_date_format.convert_zone, "sss", "s")
_STANDARD = Value(quoted(simple_date_format.STANDARD), TEXT, simple_date_format.STANDARD)


def _pattern(call: Call, check: Callable[[str], object]) -> Value:
    pattern = cast(call[1], TEXT, call.zone) if len(call) > 1 else _STANDARD
    if pattern.literal is not None:
        checked(check, pattern.literal)
    return pattern


def _java_zone(zone: str) -> str:
    return quoted("GMT" + zone if zone[0] in "+-" else zone)


def _for_duckdb(pattern: Value, *, simple: bool) -> str | None:
    """Returns the pattern as strftime's, if there is one. `simple` says that it is SimpleDateFormat's."""
    known, pieces = _WRITTEN if simple else _WRITTEN | _FINER, []
    for part in parts_of(pattern.literal or "", "[]"):
        if part.letter and part.letter * part.count not in known:
            return None
        pieces.append(known[part.letter * part.count] if part.letter else part.text.replace("%", "%%"))
    return quoted("".join(pieces)) if pieces else None


def _read_by_duckdb(text: object, pattern: Value, *, simple: bool) -> str:
    """Gives NULL unless the text is spelled plainly, with every field in range."""
    parts, spelled = parts_of(pattern.literal or "", "[]"), _for_duckdb(pattern, simple=simple)
    runs = [part.letter * part.count for part in parts if part.letter]
    # Java has its own ways to split digits between neighbours of no fixed width.
    vague = any(a.letter and b.letter and 1 in (a.count, b.count) for a, b in pairwise(parts))
    repeated = len({run[0] for run in runs}) < len(runs)
    if not spelled or "yyyy" not in runs or not set(runs) <= _READ.keys() or vague or repeated:
        return "CAST(NULL AS TIMESTAMP)"
    spelling = "".join(
        _READ[p.letter * p.count] if p.letter else "".join(f"\\x{{{ord(c):x}}}" for c in p.text)
        for p in parts
    )
    ending = r"(?:$|[ -/:-~])" if simple else "$"
    return f"try_strptime(regexp_extract({text}, {quoted(f'^({spelling}){ending}')}, 1), {spelled})"


def _instant_of(text: object, pattern: Value, zone: str, unit: int = SECOND) -> str:
    """Reads text as SimpleDateFormat does, and gives microseconds."""
    usual = to_instant(_read_by_duckdb(text, pattern, simple=True), zone, take_later=True)
    return f"coalesce(epoch_us({usual}), {_simple_read(text, pattern, _java_zone(zone), unit)})"


def _text_of(microseconds: str, pattern: Value, zone: str) -> Value:
    """Writes an instant as SimpleDateFormat does."""
    exact = _simple_write(microseconds, pattern, _java_zone(zone))
    if not (spelled := _for_duckdb(pattern, simple=True)):
        return Value(exact, TEXT)
    usual = f"strftime({to_local(f'make_timestamp({microseconds})', zone)}, {spelled})"
    return Value(f"if({microseconds} BETWEEN 0 AND {2 * 10**17}, {usual}, {exact})", TEXT)


def _date_format(call: Call) -> Value:
    if call[0].kind in TEXTS:
        return _text_of(
            _instant_of(call[0], _STANDARD, "UTC"), _pattern(call, simple_date_format.writer), "UTC"
        )
    wall, pattern = local(call[0], call.zone), _pattern(call, date_time_formatter.writer)
    spelled = _for_duckdb(pattern, simple=False)
    return Value(f"strftime({wall}, {spelled})" if spelled else _write(f"epoch_us({wall})", pattern), TEXT)


def _to_date(call: Call) -> Value:
    text = cast(call[0], TEXT, call.zone)
    if len(call) == 1:
        return cast(text, DATE, call.zone, trying=True)
    pattern = _pattern(call, simple_date_format.reader)
    # Flink gives a day in the year 1705471 for such text.
    cause = (
        f"'the text ''' || left({text}, 80) || ''' does not fit TO_DATE''s pattern (TO_TIMESTAMP gives NULL)'"
    )
    refusal = f"CASE WHEN {text} || {pattern} IS NOT NULL THEN error({cause}) END"
    return typed(f"coalesce(make_timestamp({_instant_of(text, pattern, 'UTC', DAY)}), {refusal})", DATE)


def _to_timestamp(call: Call) -> Value:
    text, wanted = cast(call[0], TEXT, call.zone), DataType(Kind.DATETIME, scale=3)
    if len(call) == 1:
        return cast(text, wanted, call.zone, trying=True)
    pattern = _pattern(call, date_time_formatter.reader)
    sql = f"coalesce({_read_by_duckdb(text, pattern, simple=False)}, make_timestamp({_read(text, pattern)}))"
    return cast(Value(sql, TIMESTAMP), wanted, call.zone)


def _unix_timestamp(call: Call) -> Value:
    if not len(call) or call[0].kind in MOMENTS:
        instant = cast(call[0] if len(call) else NOW, INSTANT, call.zone)
        return typed(f"epoch_us(date_trunc('second', {instant})) // 1000000", BIGINT)
    text, pattern = cast(call[0], TEXT, call.zone), _pattern(call, simple_date_format.reader)
    unreadable = f"CASE WHEN {text} || {pattern} IS NOT NULL THEN {-(2**63)} END"
    return typed(f"coalesce({_instant_of(text, pattern, call.zone)} // 1000000, {unreadable})", BIGINT)


def _from_unixtime(call: Call) -> Value:
    seconds = cast(number(call[0]), BIGINT, call.zone)
    return _text_of(f"({seconds} * 1000000)", _pattern(call, simple_date_format.writer), call.zone)


def _from_epoch(call: Call) -> Value:
    """Outside the years 0 to 9999 the result is NULL. Only a double keeps a fraction of its unit."""
    precision, given = call.whole_literal(1, "precision", 3), number(call[0])
    if precision not in (0, 3):
        raise TableError("The precision of TO_TIMESTAMP_LTZ must be 0, for seconds, or 3, for milliseconds.")
    count = cast(given, DOUBLE, call.zone) if given.kind in FLOATS else f"CAST(trunc({given}) AS DOUBLE)"
    milliseconds = f"trunc({count} * {10 ** (3 - precision)})"
    in_range = f"{milliseconds} BETWEEN {_FIRST_SECOND * 1000} AND {_LAST_SECOND * 1000 + 999}"
    return Value(f"CASE WHEN {in_range} THEN epoch_ms(CAST({milliseconds} AS BIGINT)) END", NOW.type)


def _converted(call: Call) -> Value:
    text, source, target = texts_of(call)
    exact, names = _convert_zone(text, source, target), []
    for value in call.arguments[1:]:
        if value.literal is not None:
            zone = checked(simple_date_format.time_zone, value.literal)
            names.append(zone.key if isinstance(zone, ZoneInfo) else datetime.now(zone).strftime("%z"))
    if len(names) < 2:
        return Value(exact, TEXT)
    instant = to_instant(_read_by_duckdb(text, _STANDARD, simple=True), names[0], take_later=True)
    return Value(f"coalesce(strftime({to_local(instant, names[1])}, '%Y-%m-%d %H:%M:%S'), {exact})", TEXT)


TIME_FORMAT_FUNCTIONS = {
    "DATE_FORMAT": Function(_date_format, 2, 2),
    "TO_DATE": Function(_to_date, 1, 2),
    "TO_TIMESTAMP": Function(_to_timestamp, 1, 2),
    "TO_TIMESTAMP_LTZ": Function(_from_epoch, 1, 2),
    "UNIX_TIMESTAMP": Function(_unix_timestamp, 0, 2),
    "FROM_UNIXTIME": Function(_from_unixtime, 1, 2),
    "CONVERT_TZ": Function(_converted, 3, 3),
}
