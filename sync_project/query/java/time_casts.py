"""How Flink's CAST reads dates and times. Each gives microseconds, or None."""

import re

from sync_project.query.java.date_fields import DAY, clock, epoch_day, month_length
from sync_project.query.java.date_time_formatter import read_exactly

_DATE = re.compile(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?)?", re.ASCII)
_TIME = re.compile(
    r"\s*(\d{1,9})(?::(\d{1,9})(?::(\d{1,9})(?:\.(\d*)[^+-]*)?)?)?\s*(?:([+-])(\d\d?)(?::(\d\d?))?\s*)?",
    re.ASCII,
)


def to_date(text: str) -> int | None:
    """What follows the first space is ignored, and a missing month or day is 1."""
    if not (found := _DATE.fullmatch(text if text.startswith(" ") else text.partition(" ")[0])):
        return None
    year, month, day = (int(number or 1) for number in found.groups())
    valid = year <= 9999 and 1 <= month <= 12 and 1 <= day <= month_length(year, month)
    return epoch_day(year, month, day) * DAY if valid else None


def to_timestamp(text: str) -> int | None:
    whole, _, fraction = text.partition(".")
    if not re.fullmatch("[0-9]{0,9}", fraction):
        return None
    time = read_exactly(whole, "yyyy-M-d H:m:s" if "." in text else "yyyy-M-d[ H:m:s]")
    return None if time is None else time + int(fraction.ljust(6, "0")[:6])


def to_time(text: str) -> int | None:
    """An offset is added, not taken away."""
    if not (found := _TIME.fullmatch(text)):
        return None
    hour, minute, second, hours, minutes = (int(found[group] or 0) for group in (1, 2, 3, 6, 7))
    time = clock(hour, minute, second) + int((found[4] or "").ljust(6, "0")[:6])
    time += clock(hours, minutes, 0) * (-1 if found[5] == "-" else 1)
    return time if 0 <= time < DAY and minute < 60 and second < 60 else None
