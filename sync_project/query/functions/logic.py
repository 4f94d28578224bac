"""Casts, comparisons, and the functions that choose among values."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast, condition
from sync_project.query.common_types import merged, unified
from sync_project.query.values import (
    BIGINT,
    BOOLEAN,
    BYTES,
    DOUBLE,
    FLOAT,
    FLOATS,
    INTEGERS,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    TEXTS,
    Call,
    Function,
    Value,
)

_ORDERINGS = ("<", "<=", ">", ">=", "BETWEEN")


def _cast(call: Call) -> Value:
    wanted = call.node.type
    assert wanted is not None
    # Between numbers, Flink's TRY_CAST wraps around as its CAST does. Both are errors here.
    wraps = wanted.kind in INTEGERS and call[0].kind in NUMBERS
    value = cast(call[0], wanted, call.zone, trying=call.node.name == "TRY_CAST" and not wraps)
    if wanted.kind is Kind.BINARY and wanted.length:  # BINARY(n) pads, as CHAR(n) does.
        padded = f"({value} || unhex(repeat('00', {wanted.length})))" if call.node.words else value
        return Value(f"({padded})[1:{wanted.length}]", BYTES)
    if call.node.words and wanted.length:
        return Value(f"rpad({value}, {wanted.length}, ' ')", wanted)
    return value


def _lenient_cast(call: Call) -> Value:
    """In Flink CDC, text that is no number gives NULL, and '1.5' is the integer 1."""
    wanted = call.node.type
    if wanted is None or call[0].kind not in TEXTS or wanted.kind not in NUMBERS - {Kind.BOOLEAN}:
        return _cast(call)
    exact = cast(call[0], wanted, call.zone, trying=True)
    rough = cast(cast(call[0], DOUBLE, call.zone, trying=True), wanted, call.zone)
    return Value(f"CASE WHEN {exact} IS NULL THEN {rough} ELSE {exact} END", wanted)


def _case(call: Call) -> Value:
    *results, otherwise = merged([*call.arguments[1::2], call[-1]], call.zone)
    tests = map(condition, call.arguments[:-1:2])
    branches = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {branches} ELSE {otherwise} END", otherwise.type, null=otherwise.null)


def _coalesce(call: Call) -> Value:
    values = merged(call.arguments, call.zone)
    return Value(f"coalesce({', '.join(map(str, values))})", values[0].type, null=values[0].null)


def _null_if(call: Call) -> Value:
    equal = _comparison(replace(call, node=replace(call.node, name="=")))
    return Value(f"CASE WHEN {equal} THEN NULL ELSE {call[0]} END", call[0].type, null=call[0].null)


def _extreme(call: Call) -> Value:
    values = merged(call.arguments, call.zone)
    known = " AND ".join(f"{value} IS NOT NULL" for value in values)
    return Value(
        f"CASE WHEN {known} THEN {call.node.name}({', '.join(map(str, values))}) END", values[0].type
    )


def comparable(call: Call) -> list[Value]:
    """Text is read in the type of the time or number that it is compared with. Flink refuses `number = text`."""
    values, name = list(call.arguments), call.node.name
    others = [value for value in values if value.kind not in TEXTS]
    reads_numbers = name in _ORDERINGS or (name == "IN" and values[0].kind in NUMBERS)
    if others and (others[0].kind in MOMENTS or (reads_numbers and others[0].kind in NUMBERS)):
        wanted = unified(others, call.zone)[0].type
        wanted = _widest(wanted) if name in _ORDERINGS else wanted
        values = [cast(value, wanted, call.zone) if value.kind in TEXTS else value for value in values]
    if name in ("=", "<>", "IN") and values[0].kind is Kind.FLOAT:  # Flink tests this equality in FLOAT.
        values = [cast(value, FLOAT, call.zone) if value.kind is Kind.DOUBLE else value for value in values]
    return unified(values, call.zone)


def _widest(of: DataType) -> DataType:
    if of.kind is Kind.DECIMAL:
        return replace(of, length=MOST_DIGITS)
    return BIGINT if of.kind in INTEGERS else of


def _comparison(call: Call) -> Value:
    first, *rest = comparable(call)
    name = call.node.name
    if name == "IN":
        return Value(f"({first} IN ({', '.join(map(str, rest))}))", BOOLEAN)
    if name == "BETWEEN" and first.kind in FLOATS:
        return Value(f"({_test(first, '>=', rest[0])} AND {_test(first, '<=', rest[1])})", BOOLEAN)
    if name == "BETWEEN":
        return Value(f"({first} BETWEEN {rest[0]} AND {rest[1]})", BOOLEAN)
    return Value(_test(first, name, rest[0]), BOOLEAN)


def _test(left: Value, operator: str, right: Value) -> str:
    """In Java, NaN is unlike everything, though Flink knows that x = x. In DuckDB it is the largest number."""
    sql = f"({left} {operator} {right})"
    if left.kind in FLOATS and not operator.startswith("IS") and left != right:
        return f"if(isnan(abs({left}) + abs({right})), {operator == '<>'}, {sql})"
    return sql


def _is(call: Call) -> Value:
    if call[1].null:
        return Value(f"({call[0].text or call[0]} IS NULL)", BOOLEAN)
    if call.node.arguments[1].name != "boolean":
        raise TableError("IS takes NULL, TRUE, FALSE or DISTINCT FROM.")
    return Value(f"({condition(call[0])} IS {call[1]})", BOOLEAN)


def connected(name: str, values: Sequence[Value]) -> Value:
    """Translates AND or OR. DuckDB would reorder the terms, so `n <> 0 AND 1 / n > 0` could fail."""
    terms = [condition(value).sql for value in values]
    decisive = "FALSE" if name == "AND" else "TRUE"
    early = " ".join(f"WHEN {term} IS {decisive} THEN {decisive}" for term in terms[:-1])
    plain = f"({f' {name} '.join(terms)})"
    return Value(f"CASE {early} ELSE {plain} END" if early else plain, BOOLEAN)


LOGIC_FUNCTIONS = {
    **dict.fromkeys(("CAST", "TRY_CAST"), Function(_cast, 1, 1)),
    "IF": Function(_case, 3, 3),
    "COALESCE": Function(_coalesce, 1, None),
    "IFNULL": Function(_coalesce, 2, 2),
    "NULLIF": Function(_null_if, 2, 2),
    **dict.fromkeys(("GREATEST", "LEAST"), Function(_extreme, 1, None)),
}
LOGIC_OPERATORS: dict[str, Callable[[Call], Value]] = {
    **dict.fromkeys(("=", "<>", "IN", *_ORDERINGS), _comparison),
    **dict.fromkeys(("IS DISTINCT FROM", "IS NOT DISTINCT FROM"), _comparison),
    **dict.fromkeys(("AND", "OR"), lambda call: connected(call.node.name, call.arguments)),
    "NOT": lambda call: Value(f"(NOT {condition(call[0])})", BOOLEAN),
    "IS": _is,
    "CASE": _case,
    "LENIENT CAST": _lenient_cast,
}
