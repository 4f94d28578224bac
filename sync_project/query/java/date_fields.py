"""What Java's two kinds of date pattern share. A time is a count of microseconds since 1970."""

import calendar
import re
from dataclasses import dataclass
from datetime import date

SECOND, DAY = 1_000_000, 86_400_000_000
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_EPOCH = date(1970, 1, 1).toordinal()
_CYCLE = 146_097  # The calendar repeats after 400 years, which have this many days.


@dataclass(frozen=True)
class Part:
    """A run of one pattern letter, or else literal `text`. An unquoted bracket counts as a letter."""

    letter: str = ""
    count: int = 0
    text: str = ""


def parts_of(pattern: str, symbols: str = "") -> tuple[Part, ...]:
    parts = []
    for found in re.finditer(r"([A-Za-z])\1*|''|'(?:[^']|'')+'|.", pattern, re.DOTALL):
        text = found[0]
        if text == "'":
            raise ValueError(f"a quote in the date pattern {pattern!r} is not closed")
        if found[1] or text in symbols:
            parts.append(Part(text[0], len(text)))
        else:
            parts.append(Part(text=(text[1:-1].replace("''", "'") or "'") if text[0] == "'" else text))
    return tuple(parts)


def unsupported(part: Part, action: str) -> ValueError:
    return ValueError(f"{part.letter * part.count} is not supported in a date pattern for {action}")


def epoch_day(year: int, month: int, day: int) -> int:
    """A month or a day past its range rolls over."""
    year, month = divmod(year * 12 + month - 1, 12)
    cycles, year = divmod(year - 1, 400)
    return date(year + 1, month + 1, 1).toordinal() - _EPOCH + cycles * _CYCLE + day - 1


def civil(days: int) -> tuple[int, int, int]:
    cycles, rest = divmod(days + _EPOCH - 1, _CYCLE)
    found = date.fromordinal(rest + 1)
    return found.year + 400 * cycles, found.month, found.day


def month_length(year: int, month: int) -> int:
    return calendar.monthrange(2000 + year % 400, month)[1]


def weekday(days: int) -> int:
    """Sunday is 0."""
    return (days + 4) % 7


def clock(hour: int, minute: int, second: int) -> int:
    return ((hour * 60 + minute) * 60 + second) * SECOND


def numbers_of(time: int, year: int, month: int, day: int, day_of_year: int) -> dict[str, int]:
    """The letters that mean the same in both kinds. Weeks are American: week 1 has 1 January."""
    days, rest = divmod(time, DAY)
    minutes, second = divmod(rest // SECOND, 60)
    hour, minute = divmod(minutes, 60)
    to_saturday = 6 - weekday(days)
    next_year = month == 12 and day + to_saturday > 31
    return {
        "y": year if year > 0 else 1 - year, "M": month, "L": month, "d": day, "D": day_of_year,
        "H": hour, "k": hour or 24, "K": hour % 12, "h": hour % 12 or 12, "m": minute, "s": second,
        "Y": year + next_year, "w": 1 if next_year else (day_of_year + to_saturday + 6) // 7,
        "W": (day + to_saturday + 6) // 7,
    }  # fmt: skip
