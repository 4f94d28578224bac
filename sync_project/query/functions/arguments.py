"""Brings arguments into the types that a function needs."""

from collections.abc import Sequence

from sync_project.model.errors import TableError
from sync_project.model.types import DataType
from sync_project.query.casts import cast, number
from sync_project.query.values import (
    BIGINT,
    BINARIES,
    BYTES,
    DOUBLE,
    INTEGERS,
    MOMENTS,
    TEXT,
    TEXTS,
    TIMESTAMP,
    Call,
    Function,
    Value,
    typed,
)

UNORDERED = "UNORDERED ARRAY"
ANY_ARRAY = ("ARRAY", UNORDERED)


def moment_of(value: Value, zone: str) -> Value:
    if value.null or value.kind in TEXTS:
        return cast(value, TIMESTAMP, zone)
    if value.kind not in MOMENTS:
        raise TableError(f"A date or a timestamp is needed here, not {value.type}.", "Convert it with CAST.")
    return value


def local(value: Value, zone: str) -> Value:
    return cast(moment_of(value, zone), TIMESTAMP, zone)


def argument(letter: str, value: Value, zone: str) -> Value:
    if letter == "t":
        return local(value, zone)
    if letter == "s":
        return cast(value, TEXT, zone)
    if letter == "x":
        return cast(value if value.kind in BINARIES else cast(value, TEXT, zone), BYTES, zone)
    given = number(value)
    if letter == "i" and given.kind not in INTEGERS and given.type.whole_digits != given.type.length:
        raise TableError(f"A whole number is needed here, not {value.type}.", "Convert it with CAST.")
    return cast(given, BIGINT if letter == "i" else DOUBLE, zone)


def whole(value: Value, zone: str) -> str:
    """Returns the SQL of an integer, which is its bare digits if it is a literal."""
    sql = argument("i", value, zone).sql
    return value.literal or sql


def template(letters: str, result: DataType, sql: str, *defaults: str) -> Function:
    """`letters` has one per argument: s for text, x bytes, i an integer, d a double and t a timestamp."""
    fewest = len(letters) - len(defaults)

    def translate(call: Call) -> Value:
        given = [
            argument(letter, value, call.zone) for letter, value in zip(letters, call.arguments, strict=False)
        ]
        return typed(sql.format(*given, *defaults[len(call) - fewest :]), result)

    return Function(translate, fewest, len(letters))


def texts_of(call: Call) -> list[str]:
    return [cast(value, TEXT, call.zone).sql for value in call.arguments]


def listed(values: Sequence[Value]) -> str:
    return f"[{', '.join(map(str, values))}]"


def first_collection(call: Call, *kinds: str, count: int = 1) -> Value:
    """Requires that the first `count` arguments, and no others, are collections of these kinds."""
    given = [value.collection for value in call.arguments]
    if UNORDERED in given and "ARRAY" in kinds and UNORDERED not in kinds:
        raise TableError("A map's keys and values come in no fixed order.", "Put them through ARRAY_SORT.")
    if not set(given[:count]) <= set(kinds) or any(given[count:]):
        which = "its first argument" if count == 1 else "each argument"
        named = " or ".join(kind for kind in kinds if kind != UNORDERED)
        raise TableError(f"{call.node.name} takes one {named} as {which}.")
    return call[0]
