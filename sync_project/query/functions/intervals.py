"""Intervals, and the arithmetic of times."""

import re

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast, number
from sync_project.query.common_types import unified
from sync_project.query.functions.arguments import local, moment_of
from sync_project.query.values import (
    BIGINT,
    BOOLEAN,
    INT,
    INTEGERS,
    MOMENTS,
    TIMESTAMP,
    Call,
    Function,
    Value,
    typed,
)

MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
MICROSECONDS = {
    "WEEK": 604_800_000_000, "DAY": 86_400_000_000, "HOUR": 3_600_000_000, "MINUTE": 60_000_000,
    "SECOND": 1_000_000, "MILLISECOND": 1000, "MICROSECOND": 1,
}  # fmt: skip


def check_unit(unit: str) -> None:
    if unit not in MONTHS | MICROSECONDS:
        raise TableError(f"{unit} is no unit of time.", f"Use one of {', '.join(MONTHS | MICROSECONDS)}.")


def _compound(text: str, first: str, last: str) -> tuple[str, str]:
    """Counts the likes of '1 02:03' DAY TO MINUTE in the last unit."""
    sizes = (
        {"YEAR": 12, "MONTH": 1}
        if first == "YEAR"
        else {u: MICROSECONDS[u] for u in ("DAY", "HOUR", "MINUTE", "SECOND")}
    )
    names = list(sizes)
    units = names[names.index(first) : names.index(last) + 1] if {first, last} <= sizes.keys() else []
    found = re.fullmatch(r"([+-]?)(\d{1,9}(?:[- :]\d\d?)+)(\.\d{1,6})?", text.strip())
    if (
        not found
        or len(counts := re.split("[- :]", found[2])) != len(units)
        or (found[3] and last != "SECOND")
    ):
        raise TableError(
            f"{text!r} is no interval of {first} TO {last}.", "Write it like '1 02:03' DAY TO MINUTE."
        )
    total = sum(int(count) * sizes[unit] for count, unit in zip(counts, units, strict=True)) // sizes[last]
    return f"{found[1]}{total}{found[3] or ''}", last


def interval(amount: str, unit: str, last_unit: str = "") -> Value:
    if last_unit:
        amount, unit = _compound(amount, unit, last_unit)
    check_unit(unit)
    if unit == "SECOND" and re.fullmatch(r"[+-]?\d{1,12}\.\d{1,6}", amount):
        whole, fraction = amount.split(".")
        amount, unit = whole + fraction.ljust(6, "0"), "MICROSECOND"
    if not re.fullmatch(r"[+-]?\d{1,18}", amount.strip()):
        raise TableError(
            f"{amount!r} is no whole number of the unit {unit}.", "Write it like INTERVAL '3' DAY."
        )
    return Value(f"CAST({int(amount)} AS BIGINT)", BIGINT, unit=unit)


def shifted(moment: Value, amount: str, unit: str, zone: str) -> Value:
    check_unit(unit)
    step = MICROSECONDS.get(unit, 0)
    scale = max(moment.type.scale, {1: 6, 1000: 3}.get(step, 0))
    if moment.kind is Kind.DURATION and step:
        day = MICROSECONDS["DAY"]
        return Value(
            f"((({moment} + {amount} * {step}) % {day} + {day}) % {day})", DataType(moment.kind, scale=scale)
        )
    moment = moment_of(moment, zone)
    span = (
        f"to_microseconds({amount} * {step})"
        if step
        else f"to_months(CAST({amount} * {MONTHS[unit]} AS INT))"
    )
    gains_time = moment.kind is Kind.DATE and step % MICROSECONDS["DAY"]
    result = TIMESTAMP if gains_time else DataType(moment.kind, scale=scale)
    return typed(f"{moment} + {span}", result)


def with_interval(call: Call) -> Value:
    """Translates an operator that has an interval on one side."""
    name = call.node.name
    span, other = (call[0], call[-1]) if call[0].unit else (call[-1], call[0])
    if name == "OVERLAPS":
        return overlaps(call)
    if name == "NEGATIVE":
        return Value(f"(-({span}))", BIGINT, unit=span.unit)
    if name == "*" and not other.unit and other.kind in INTEGERS:
        return Value(f"({span} * {other})", BIGINT, unit=span.unit)
    if not other.unit and (name == "+" or (name == "-" and call[1].unit)):
        amount, unit = f"({name}({span}))", span.unit
        if other.kind is Kind.DATE and unit in MICROSECONDS:  # A date stays a date, and moves by whole days.
            amount, unit = f"({amount} * {MICROSECONDS[unit]} // {MICROSECONDS['DAY']})", "DAY"
        return shifted(other, amount, unit, call.zone)
    raise TableError("An interval can only be added to a time, taken from one, or multiplied by an integer.")


def _add(call: Call) -> Value:
    if number(call[0]).kind not in INTEGERS:
        raise TableError("TIMESTAMPADD needs a whole number of units.", "Convert it with CAST.")
    return shifted(call[1], cast(call[0], BIGINT, call.zone).sql, call.node.words[0], call.zone)


def _months_between(start: Value, end: Value) -> str:
    """Flink counts between the dates. If those are whole months apart, an earlier clock takes one off."""
    first, last = "CAST(span[1] AS DATE)", "CAST(span[2] AS DATE)"
    low, high = f"least({first}, {last})", f"greatest({first}, {last})"
    rough = f"CAST(date_diff('month', {low}, {high}) AS INT)"
    months = f"(({rough} - CAST({low} + to_months({rough}) > {high} AS INT)) * sign({last} - {first}))"
    early = f"{first} + to_months({months}) = {last} AND CAST(span[2] AS TIME) < CAST(span[1] AS TIME)"
    return f"list_transform([[{start}, {end}]], lambda span: {months} - CAST({early} AS INT))[1]"


def _difference(call: Call) -> Value:
    unit = call.node.words[0]
    check_unit(unit)
    if call[0].kind is call[1].kind is Kind.DURATION and unit in MICROSECONDS:
        return typed(
            f"({call[1]} - {call[0]}) // {MICROSECONDS[unit]}", BIGINT if MICROSECONDS[unit] < 10**6 else INT
        )
    both_instants = call[0].kind is call[1].kind is Kind.INSTANT
    start, end = (value if both_instants else local(value, call.zone) for value in call.arguments)
    if unit in MONTHS:
        return typed(f"{_months_between(start, end)} // {MONTHS[unit]}", INT)
    if unit != "MICROSECOND":  # Flink subtracts whole milliseconds.
        start, end = (Value(f"date_trunc('millisecond', {each})", TIMESTAMP) for each in (start, end))
    sql = f"(epoch_us({end}) - epoch_us({start})) // {MICROSECONDS[unit]}"
    return typed(sql, BIGINT if MICROSECONDS[unit] < 1_000_000 else DataType(Kind.INT))


def overlaps(call: Call) -> Value:
    """Each period is a start and an end or an interval. Periods that only touch overlap too."""
    ends: list[Value] = []
    for start, end in (call.arguments[:2], call.arguments[2:]):
        ends += [start, shifted(start, end.sql, end.unit, call.zone) if end.unit else end]
    if any(end.unit or not (end.null or end.kind in MOMENTS | {Kind.DURATION}) for end in ends):
        raise TableError("OVERLAPS takes dates or times.", "Write (start, end) OVERLAPS (start, end).")
    a, b, c, d = unified(ends, call.zone)
    reaches = f"if({a} <= {b}, {b}, {a}) >= if({c} <= {d}, {c}, {d})"
    return Value(f"({reaches} AND if({c} <= {d}, {d}, {c}) >= if({a} <= {b}, {a}, {b}))", BOOLEAN)


INTERVAL_FUNCTIONS = {"TIMESTAMPADD": Function(_add, 2, 2), "TIMESTAMPDIFF": Function(_difference, 2, 2)}
