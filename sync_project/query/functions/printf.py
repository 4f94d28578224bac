"""PRINTF, for a format that is a literal."""

import itertools
import re

from sync_project.model.errors import TableError
from sync_project.model.types import Kind
from sync_project.query.casts import cast
from sync_project.query.java import formatter
from sync_project.query.row_functions import by_row
from sync_project.query.values import DOUBLE, FLOATS, INTEGERS, TEXT, TEXTS, Call, Value, quoted

_formatted = by_row(formatter.formatted, "ss", "s")
_BITS = {Kind.TINYINT: 8, Kind.SMALLINT: 16, Kind.INT: 32, Kind.BIGINT: 64}
_PLAIN = {"%": "%", "n": "\n"}
# For each conversion, the kinds and the flags that it takes.
_TAKEN = {
    "s": (TEXTS | INTEGERS | FLOATS | {Kind.DECIMAL, Kind.BOOLEAN}, "-"),
    "d": (INTEGERS, "-+ 0,"),
    "x": (INTEGERS, "-0"),
    "f": (FLOATS, "-+ 0,"),
}


def printf(call: Call) -> Value:
    """Flink gives NULL for a format that does not fit its arguments. Here that is refused."""
    pattern, numbers, parts, at = call.literal(0, "format"), itertools.count(1), [], 0
    while (start := pattern.find("%", at)) >= 0:
        if not (found := formatter.SPECIFIER.match(pattern, start)):
            raise TableError(
                f"PRINTF does not know {pattern[start:]!r:.12}.", "Use %s, %d, %x, %f, %n or %%."
            )
        parts.append(quoted(pattern[at:start]))
        if (plain := _PLAIN.get(found[0][1:])) is not None:
            parts.append(quoted(plain))
        elif (number := int(found[1] or next(numbers))) < len(call):
            parts.append(_converted(found, call[number], call.zone))
        else:
            raise TableError(f"PRINTF has no argument for {found[0]}.")
        at = found.end()
    return Value(f"concat({', '.join([*parts, quoted(pattern[at:])])})", TEXT)


def _converted(found: re.Match[str], value: Value, zone: str) -> str:
    _, flags, width, precision, conversion = found.groups()
    kinds, known_flags = _TAKEN.get(conversion := conversion.lower(), (frozenset(), ""))
    is_sound = set(flags) <= set(known_flags) and (width or not {"-", "0"} & set(flags))
    if not (is_sound and (value.null or value.kind in kinds)) or (precision and conversion in "dx"):
        raise TableError(f"PRINTF cannot write {value.type} as {found[0]}.", "For %f, CAST it to DOUBLE.")
    if conversion == "x":  # A negative number shows its bits.
        text = f"CAST(CAST({value} AS HUGEINT) & {2 ** _BITS.get(value.kind, 64) - 1} AS VARCHAR)"
    else:
        text = cast(cast(value, DOUBLE, zone) if conversion == "f" else value, TEXT, zone).sql
    text = f"lower({text})" if value.kind is Kind.BOOLEAN else text
    return _formatted(quoted(found[0]), f"coalesce({text}, 'null')")
