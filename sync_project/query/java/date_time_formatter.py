"""The patterns of java.time's DateTimeFormatter, in English. DATE_FORMAT and TO_TIMESTAMP use them."""

import re
from functools import lru_cache

from sync_project.query.java.date_fields import (
    DAY,
    MONTHS,
    SECOND,
    WEEKDAYS,
    Part,
    civil,
    clock,
    epoch_day,
    month_length,
    numbers_of,
    parts_of,
    unsupported,
    weekday,
)

_LONGEST = {
    **dict.fromkeys("yuYnNA", 19), **dict.fromkeys("GMLEecQqXxZ", 5), **dict.fromkeys("dHkKhmsw", 2),
    **dict.fromkeys("aWF[]", 1), "D": 3, "S": 9, "z": 3, "V": 2,
}  # fmt: skip
_QUARTERS = ("1st quarter", "2nd quarter", "3rd quarter", "4th quarter")
_RANGES = {
    "M": (1, 12), "d": (1, 31), "D": (1, 366), "H": (0, 24), "k": (1, 24), "K": (0, 11), "h": (1, 12),
    "m": (0, 59), "s": (0, 59), "y": (1, 9999), "u": (0, 9999), "n": (0, 999_999_999),
}  # fmt: skip
_OFFSETS = (
    r"[+-]\d\d(?:\d\d)?",
    r"[+-]\d{4}",
    r"[+-]\d\d:\d\d",
    r"[+-]\d{4}(?:\d\d)?",
    r"[+-]\d\d(?::\d\d){1,2}",
)
_JDBC = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?: (\d{1,9}):(\d{1,9}):(\d{1,9})(?:\.(\d{1,9}))?)?", re.ASCII)


def _parts(pattern: str) -> tuple[Part, ...]:
    parts, depth = parts_of(pattern, "[]{}#"), 0
    for part in parts:
        depth += (part.letter == "[") - (part.letter == "]")
        if part.count > _LONGEST.get(part.letter, 0) or depth < 0:
            raise unsupported(part, "a timestamp")
    return (*parts, *[Part("]", 1)] * depth)


def _names(part: Part) -> tuple[str, ...]:
    """The words that a part chooses from. A number has none."""
    letter, count = part.letter, part.count
    if letter == "a":
        return "AM", "PM"
    if letter == "G":
        return {4: ("Before Christ", "Anno Domini"), 5: ("B", "A")}.get(count, ("BC", "AD"))
    if letter in "Qq" and count > 2:
        return {3: ("Q1", "Q2", "Q3", "Q4"), 4: _QUARTERS, 5: ("1", "2", "3", "4")}[count]
    if letter == "E" or (letter in "MLec" and count > 2):
        return tuple(
            name[: {4: None, 5: 1}.get(count, 3)] for name in (MONTHS if letter in "ML" else WEEKDAYS)
        )
    return ()


@lru_cache(256)
def writer(pattern: str) -> tuple[tuple[Part, tuple[str, ...]], ...]:
    parts = [part for part in _parts(pattern) if part.letter not in ("[", "]")]
    for part in parts:
        if part.letter in tuple("XxZzVF"):  # Flink has dropped the zone by then. F depends on Java's version.
            raise unsupported(part, "writing a timestamp")
    return tuple((part, _names(part) if part.letter else ()) for part in parts)


def write(time: int, pattern: str) -> str:
    days, rest = divmod(time, DAY)
    year, month, day = civil(days)
    numbers = numbers_of(time, year, month, day, days - epoch_day(year, 1, 0))
    numbers |= dict.fromkeys("Eec", weekday(days) + 1) | dict.fromkeys("Qq", (month + 2) // 3)
    numbers |= {"u": year, "G": 1 + (year > 0), "a": 1 + numbers["H"] // 12}
    numbers |= {"n": rest % SECOND * 1000, "N": rest * 1000, "A": rest // 1000}
    written = []
    for part, names in writer(pattern):
        if not part.letter:
            written.append(part.text)
        elif names:
            written.append(names[numbers[part.letter] - 1])
        elif part.letter == "S":
            written.append(f"{numbers['n']:09}"[: part.count])
        else:
            number = numbers[part.letter]
            written.append(
                f"{number % 100 if part.letter in 'yuY' and part.count == 2 else number:0{part.count}}"
            )
    return "".join(written)


def _spelling(part: Part) -> str:
    letter, count = part.letter, part.count
    if letter in "XxZ":
        form = _OFFSETS[count - 1 if letter != "Z" or count == 5 else 1]
        return form + ("|Z" if letter == "X" or (letter, count) == ("Z", 5) else "")
    if letter in "zV":
        return r"[A-Z][a-z]+(?:/[\w-]+)+|(?:UTC|GMT)?[+-]\d\d:\d\d|[A-Z]{3,4}|Z"
    if letter in "MLEa" and (names := _names(part)) and count < 5:
        return "|".join(names)
    if letter not in (*_RANGES, "L", "S") or _names(part):
        raise unsupported(part, "reading a timestamp")
    fixed = letter == "S" or (count > 1 and (letter + str(count)) not in ("y3", "u3", "D2"))
    return rf"\d{{{count}}}" if fixed else rf"\d{{{count},19}}"


@lru_cache(256)
def reader(pattern: str) -> tuple[re.Pattern[str], tuple[Part, ...]]:
    spelled, fields = [], []
    for part in _parts(pattern):
        if part.letter.isalpha():
            fields.append(part)
            spelled.append(f"({_spelling(part)})")
        else:
            spelled.append({"[": "(?:", "]": ")?+", "": re.escape(part.text)}[part.letter])
    return re.compile("".join(spelled), re.ASCII), tuple(fields)


def _fields(text: str, pattern: str) -> dict[str, int] | None:
    spelling, parts = reader(pattern)
    if not (found := spelling.fullmatch(text)):
        return None
    fields: dict[str, int] = {}
    for part, written in zip(parts, found.groups(), strict=True):
        letter = {"L": "M", "S": "n"}.get(part.letter, part.letter)
        if written is None or letter in "XxZzV":  # Flink reads a zone, and ignores it.
            continue
        if names := _names(part):
            number = names.index(written) + (letter == "M")
        elif part.letter == "S":
            number = int(written.ljust(9, "0"))
        else:
            number = int(written) + (2000 if letter in "yu" and part.count == 2 else 0)
        low, high = _RANGES.get(letter, (0, 6))
        if not low <= number <= high or fields.setdefault("y" if letter == "u" else letter, number) != number:
            return None
    return fields


def _time_of_day(fields: dict[str, int]) -> int | None:
    hour = fields.get("H", fields["k"] % 24 if "k" in fields else None)
    if (half := fields.get("h", fields.get("K"))) is not None and hour is None:
        if "a" not in fields and half % 12:
            raise ValueError("hh in a date pattern needs AM or PM, or Flink drops the hour; write HH")
        hour = half % 12 + 12 * fields.get("a", 0)
    elif hour is not None and fields.get("a", hour // 12) != hour // 12:
        return None
    time = clock(hour or 0, fields.get("m", 0), fields.get("s", 0)) + fields.get("n", 0) // 1000
    return time if time <= DAY else None


def read_exactly(text: str, pattern: str) -> int | None:
    """A day past the month's end is its last day, and 24:00 is the next midnight."""
    if (fields := _fields(text, pattern)) is None or (time := _time_of_day(fields)) is None:
        return None
    year, month, day = fields.get("y", 1970), fields.get("M", 1), fields.get("d", 1)
    if fields.keys() >= {"y", "M", "d"}:
        days = epoch_day(year, month, min(day, month_length(year, month)))
    elif fields.keys() >= {"y", "D"}:
        if (days := epoch_day(year, 1, fields["D"])) >= epoch_day(year + 1, 1, 1):
            return None
    else:
        return epoch_day(year, month, day) * DAY + time % DAY if day <= month_length(year, month) else None
    return days * DAY + time if fields.get("E", weekday(days)) == weekday(days) else None


def read(text: str, pattern: str) -> int | None:
    """Text that does not fit the pattern is tried in JDBC's form, where fields roll over."""
    if (time := read_exactly(text, pattern)) is not None:
        return time
    if not (found := _JDBC.fullmatch(text.strip(" \t\r\n"))):
        return None
    year, month, day, *times = (int(number or 0) for number in found.groups()[:6])
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    return epoch_day(year, month, day) * DAY + clock(*times) + int((found[7] or "").ljust(6, "0")[:6])
