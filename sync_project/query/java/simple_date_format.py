"""The patterns of Java's older SimpleDateFormat, in English. Flink uses them wherever text stands for a time.

It is lenient: fields roll over, and text after the pattern is ignored. Its calendar is Julian before 1582.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from sync_project.query.java.date_fields import (
    DAY,
    MONTHS,
    SECOND,
    WEEKDAYS,
    Part,
    civil,
    clock,
    epoch_day,
    numbers_of,
    parts_of,
    unsupported,
    weekday,
)

STANDARD = "yyyy-MM-dd HH:mm:ss"
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_GREGORIAN = epoch_day(1582, 10, 15)
_JULIAN_START = epoch_day(0, 2, 28)  # This is 1 March of the year 0 in the Julian calendar.
_ZONES_START, _ZONES_END = epoch_day(1900, 1, 1) * DAY, epoch_day(9999, 1, 1) * DAY
_SHORT_ZONES = {
    "PST": "America/Los_Angeles", "CST": "America/Chicago", "AST": "America/Anchorage", "CTT": "Asia/Shanghai",
    "JST": "Asia/Tokyo", "IST": "Asia/Kolkata", "BST": "Asia/Dhaka", "ECT": "Europe/Paris",
    "AET": "Australia/Sydney", "EST": "GMT-5", "MST": "GMT-7", "HST": "GMT-10", "+00:00": "GMT+0", "Z": "GMT+0",
}  # fmt: skip
_NUMERIC = frozenset("yYwWDdFuHkKhmsS")
_NAMES = {"M": MONTHS, "E": WEEKDAYS, "a": ("AM", "PM")}
_NUMBER, _BLANKS = re.compile(r"-?\d{1,18}"), re.compile("[ \t]*")
_ISO_OFFSETS = [re.compile(rf"Z|([+-])([01]\d|2[0-3]){rest}") for rest in ("()", r"([0-5]\d)", r":([0-5]\d)")]
_OFFSET = re.compile(
    r"(?:GMT(?=[+-]\d\d?:)|(?=[+-]\d{4}))([+-])(\d\d?):?([0-5]\d)|GMT(?![+-])|UTC", re.IGNORECASE
)


@lru_cache(256)
def time_zone(name: str) -> tzinfo:
    """Java silently takes a name that it does not know, even +08:00, for UTC. That is refused here."""
    name = _SHORT_ZONES.get(name, name)
    if found := re.fullmatch(r"GMT([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", name):
        return timezone(_offset_in(found) * _MICROSECOND)
    try:
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ValueError(
            f"there is no time zone {name!r:.60}; write one like Asia/Shanghai or GMT+08:00"
        ) from None


def _offset_in(found: re.Match[str]) -> int:
    return clock(int(found[2] or 0), int(found[3] or 0), 0) * (-1 if found[1] == "-" else 1)


def _offset(time: int, zone: tzinfo, *, is_local: bool) -> int:
    if time < _ZONES_START + DAY:  # Java has no history before 1900, and uses today's standard time.
        standard = min(_offset(epoch_day(2025, month, 1) * DAY, zone, is_local=False) for month in (1, 7))
        if time - standard * is_local < _ZONES_START:
            return standard
    if time >= _ZONES_END:
        time = _ZONES_END - 146_097 * DAY + (time - _ZONES_END) % (146_097 * DAY)
    moment = _EPOCH + time * _MICROSECOND
    if is_local:  # A time that comes twice is the later one.
        offsets = [moment.replace(tzinfo=zone, fold=fold).utcoffset() for fold in (0, 1)]
    else:
        offsets = [moment.replace(tzinfo=UTC).astimezone(zone).utcoffset()]
    return min((offset or timedelta()) // _MICROSECOND for offset in offsets)


def _epoch_day(year: int, month: int, day: int) -> int:
    if (days := epoch_day(year, month, day)) >= _GREGORIAN:
        return days
    year, month = divmod(year * 12 + month - 3, 12)
    return _JULIAN_START + year * 1461 // 4 + (153 * month + 2) // 5 + day - 1


def _civil(days: int) -> tuple[int, int, int]:
    if days >= _GREGORIAN:
        return civil(days)
    year, rest = divmod(4 * (days - _JULIAN_START) + 3, 1461)
    month, rest = divmod(5 * (rest // 4) + 2, 153)
    return year + (month > 9), (month + 2) % 12 + 1, rest // 5 + 1


def _parts(pattern: str, letters: str, action: str) -> tuple[Part, ...]:
    parts = parts_of(pattern)
    for part in parts:
        if part.letter not in letters or (part.letter == "X" and part.count > 3):
            raise unsupported(part, action)
    return tuple(Part("M", part.count) if part.letter == "L" else part for part in parts)


@lru_cache(256)
def writer(pattern: str) -> tuple[Part, ...]:
    return _parts(pattern, "GyYMLwWDdFEuaHkKhmsSZX", "writing")


@lru_cache(256)
def reader(pattern: str) -> tuple[Part, ...]:
    return _parts(pattern, "yMLDdEaHkKhmsSzZX", "reading")


def _is_number(part: Part) -> bool:
    return part.letter in _NUMERIC or (part.letter == "M" and part.count < 3)


def write(instant: int, pattern: str, zone: str) -> str:
    offset = _offset(instant, time_zone(zone), is_local=False)
    time = instant + offset
    days = time // DAY
    year, month, day = _civil(days)
    numbers = numbers_of(time, year, month, day, days - _epoch_day(year, 1, 1) + 1)
    numbers |= {"F": (day + 6) // 7, "u": weekday(days) or 7, "S": time % SECOND // 1000}
    words = {"M": MONTHS[month - 1], "E": WEEKDAYS[weekday(days)], "a": _NAMES["a"][numbers["H"] // 12]}
    words["G"] = "AD" if year > 0 else "BC"
    hours, minutes = divmod(abs(offset) // (60 * SECOND), 60)
    written = []
    for part in writer(pattern):
        letter, count = part.letter, part.count
        if _is_number(part):
            written.append(
                f"{numbers[letter] % 100 if letter in 'yY' and count == 2 else numbers[letter]:0{count}}"
            )
        elif letter == "X" and not offset:
            written.append("Z")
        elif letter in ("X", "Z"):
            rest = ("", f"{minutes:02}", f":{minutes:02}")[count - 1 if letter == "X" else 1]
            written.append(f"{'-' if offset < 0 else '+'}{hours:02}{rest}")
        else:
            written.append(words[letter][: None if count > 3 else 3] if letter else part.text)
    return "".join(written)


def _field(text: str, start: int, part: Part, *, abuts: bool) -> tuple[int, int] | None:
    """Returns a field's value and its end. A number that abuts the next one has the width of its letters."""
    blanks = _BLANKS.match(text, start)
    at, letter = blanks.end() if blanks else start, part.letter
    if _is_number(part):
        end = start + part.count if abuts else len(text)
        if end > len(text) or not (found := _NUMBER.match(text, at, end)):
            return None
        number = int(found[0])
        if letter == "y" and part.count < 3 and len(found[0]) == 2 and number >= 0:
            first = datetime.now(UTC).year - 80
            number = first + (number - first) % 100
        return number, found.end()
    if letter in _NAMES:
        for width in (None, 3):
            for number, name in enumerate(_NAMES[letter], letter == "M"):
                if text[at : (end := at + len(name[:width]))].lower() == name[:width].lower():
                    return number, end
        return None
    if found := (_ISO_OFFSETS[part.count - 1] if letter == "X" else _OFFSET).match(text, at):
        return _offset_in(found), found.end()
    if letter != "X" and text[at : at + 3].isalpha():
        raise ValueError(f"the zone in {text!r:.80} cannot be read; only offsets, GMT and UTC can")
    return None


def read(text: str, pattern: str, zone: str, unit: int = SECOND) -> int | None:
    """`unit` is how exact the caller needs the result to be."""
    parts, at, fields = reader(pattern), 0, {}
    for part, following in zip(parts, (*parts[1:], Part()), strict=False):
        if not part.letter:
            if not text.startswith(part.text, at):
                return None
            at += len(part.text)
        elif found := _field(text, at, part, abuts=_is_number(following)):
            number, at = found
            if (part.letter, number) in (("k", 24), ("h", 12)):
                number = 0
            fields[{"k": "H", "h": "K", "z": "Z", "X": "Z"}.get(part.letter, part.letter)] = number
        else:
            return None
    if not at:
        return None
    month, day = (
        (1, fields["D"]) if "D" in fields and "d" not in fields else (fields.get("M", 1), fields.get("d", 1))
    )
    hour = fields.get("H", fields.get("K", 0) + 12 * fields.get("a", 0))
    time = _epoch_day(fields.get("y", 1970), month, day) * DAY + fields.get("S", 0) * 1000
    time += clock(hour, fields.get("m", 0), fields.get("s", 0))
    if (fraction := fields.get("S", 0) * 1000) >= SECOND and time // unit != (time - fraction) // unit:
        raise ValueError(f"Flink takes the fraction of {text!r:.80} for milliseconds; end the pattern at ss")
    if abs(time) >= 2**62:
        raise ValueError(f"the time {text!r:.80} is out of range")
    return time - (fields["Z"] if "Z" in fields else _offset(time, time_zone(zone), is_local=True))


def convert_zone(text: str, source: str, target: str) -> str | None:
    instant = read(text, STANDARD, source)
    return None if instant is None else write(instant, STANDARD, target)
