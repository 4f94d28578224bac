"""Arithmetic, with Flink's result types. DuckDB divides decimals as doubles, so that is done on their digits."""

from dataclasses import replace

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.casts import cast, number
from sync_project.query.common_types import unified
from sync_project.query.functions.arguments import argument
from sync_project.query.java import decimals
from sync_project.query.row_functions import by_row
from sync_project.query.values import DOUBLE, FLOAT, FLOATS, INTEGERS, MOST_DIGITS, TEXT, Call, Value, typed

_to_places = by_row(decimals.to_places, "sib", "s")


def arithmetic(call: Call) -> Value:
    operator = "%" if call.node.name == "MOD" else call.node.name
    left, right = number(call[0]), number(call[1])
    kinds = {left.kind, right.kind}
    if Kind.DECIMAL in kinds and not kinds & FLOATS:
        result = _decimal(operator, left, right)
    else:
        if left.kind is Kind.FLOAT and right.kind is Kind.DOUBLE:  # Flink takes the type of the first.
            right = cast(right, FLOAT, call.zone)
        left, right = unified([left, right], call.zone)
        spelled = "//" if operator == "/" and left.kind in INTEGERS else operator
        result = typed(f"{left} {spelled} {right}", left.type)
    # For exact numbers, DuckDB raises this error itself.
    if operator in "/%" and kinds & FLOATS and not float(call[1].literal or 0):
        zero = f"{right} = 0 AND {left} IS NOT NULL"
        return Value(f"CASE WHEN {zero} THEN error('division by zero') ELSE {result} END", result.type)
    return result


def _decimal_type(whole: int, scale: int) -> DataType:
    if whole + scale <= MOST_DIGITS:
        return DataType(Kind.DECIMAL, whole + scale, scale)
    return DataType(Kind.DECIMAL, MOST_DIGITS, max(MOST_DIGITS - whole, min(scale, 6)))


def _decimal(operator: str, left: Value, right: Value) -> Value:
    whole, other_whole = left.type.whole_digits or 0, right.type.whole_digits or 0
    scale, other_scale = left.type.scale, right.type.scale
    if operator == "/":
        result = _decimal_type(whole + other_scale, max(6, scale + other_whole + other_scale + 1))
        dividend = f"{_digits(left)} * {_power(result.scale - scale + other_scale)}"
        divisor = _digits(right)
        return _from_digits(f"({dividend} + sign({left}) * (abs({divisor}) // 2)) // {divisor}", result)
    if operator == "*":
        result = _decimal_type(whole + other_whole + 1, scale + other_scale)
        if dropped := scale + other_scale - result.scale:
            product = _shortened_product(_digits(left), _digits(right), dropped - 1)
            return _from_digits(f"({product} + 5 * sign({left}) * sign({right})) // 10", result)
        width = 18 if result.length <= 18 else MOST_DIGITS
        return typed(
            f"CAST({left} AS DECIMAL({width}, {scale})) * CAST({right} AS DECIMAL({width}, {other_scale}))",
            result,
        )
    scale = max(scale, other_scale)
    result = _decimal_type(min(whole, other_whole) if operator == "%" else max(whole, other_whole) + 1, scale)
    working = f"DECIMAL({min(MOST_DIGITS, max(whole, other_whole) + 1 + scale)}, {scale})"
    return typed(f"CAST({left} AS {working}) {operator} CAST({right} AS {working})", result)


def _power(exponent: int) -> str:
    if exponent >= MOST_DIGITS:
        raise TableError("These DECIMALs have too many digits after the point.", "CAST them to fewer.")
    return f"CAST('{10**exponent}' AS HUGEINT)"


def _digits(value: Value) -> str:
    """Returns the number without its decimal point."""
    digits, scale = value.type.length, value.type.scale
    if not scale:
        return f"CAST({value} AS HUGEINT)"
    if digits + scale < 18:
        return f"CAST(CAST(CAST({value} AS DECIMAL(18, {scale})) * {10**scale} AS BIGINT) AS HUGEINT)"
    return f"CAST(replace(CAST({value} AS VARCHAR), '.', '') AS HUGEINT)"


def _from_digits(sql: str, result: DataType) -> Value:
    step = f"CAST('{10**-result.scale:.0e}' AS DECIMAL({MOST_DIGITS}, {result.scale}))"
    return typed(f"CAST({sql} AS DECIMAL({MOST_DIGITS}, 0)) * {step}", result)


def _shortened_product(left: str, right: str, dropped: int) -> str:
    """Multiplies and drops the last digits. It uses long multiplication, as the product may exceed 128 bits."""
    first, second, both = _power(dropped // 2), _power(dropped - dropped // 2), _power(dropped)
    high, low = f"(pair[1] // {first})", f"(pair[1] % {first})"
    other_high, other_low = f"(pair[2] // {second})", f"(pair[2] % {second})"
    one, two = f"({high} * {other_low})", f"({low} * {other_high})"
    carry = f"({one} % {second} * {first} + {two} % {first} * {second} + {low} * {other_low}) // {both}"
    total = f"{high} * {other_high} + {one} // {second} + {two} // {first} + {carry}"
    return f"list_transform([[{left}, {right}]], lambda pair: {total})[1]"


def rounded(call: Call) -> Value:
    """Translates ROUND, which rounds halves away from zero, and TRUNCATE."""
    if len(call) > 1 and call[1].literal is None:
        return _rounded_by_row(call)
    value, places = number(call[0]), call.whole_literal(1, "number of digits", 0)
    function = "round" if call.node.name == "ROUND" else "trunc"
    if value.kind in FLOATS:  # Flink rounds the digits as printed, so 1.005 goes up.
        exact = cast(cast(value, DOUBLE, call.zone), DataType(Kind.DECIMAL, 38, 20), call.zone, trying=True)
        sql = f"{function}({value}, {places})"
        if places < 16:
            sql = f"coalesce(CAST(CAST({function}({exact}, {places}) AS VARCHAR) AS DOUBLE), {sql})"
        return typed(sql, value.type)
    if places >= value.type.scale:
        return value
    result, scale = value.type, max(places, 0)
    if value.kind is Kind.DECIMAL:
        result = DataType(Kind.DECIMAL, min(MOST_DIGITS, (result.whole_digits or 0) + 1 + scale), scale)
    return typed(f"{function}(CAST({value} AS DECIMAL(38, {value.type.scale})), {places})", result)


def _rounded_by_row(call: Call) -> Value:
    """A DECIMAL keeps its type, but its text has only the digits that it was rounded to."""
    value, places = number(call[0]), argument("i", call[1], call.zone)
    exact = cast(value, DOUBLE if value.kind in FLOATS else value.type, call.zone)
    text = _to_places(cast(exact, TEXT, call.zone), places, call.node.name == "TRUNCATE")
    if value.kind is not Kind.DECIMAL:
        return typed(text, value.type)
    result = DataType(Kind.DECIMAL, min(MOST_DIGITS, value.type.length + 1), value.type.scale)
    return replace(typed(text, result), text=text)


def to_whole(call: Call) -> Value:
    value = number(call[0])
    if value.kind in INTEGERS:
        return value
    result = DataType(Kind.DECIMAL, value.type.length) if value.kind is Kind.DECIMAL else value.type
    return typed(f"{'floor' if call.node.name == 'FLOOR' else 'ceil'}({value})", result)


def same_type(call: Call) -> Value:
    value = number(call[0])
    if call.node.name == "SIGN" and value.type.whole_digits == 0:
        return typed(f"sign({value})", _decimal_type(1, value.type.scale))
    if call.node.name == "SIGN" and value.kind in FLOATS:  # Zeros and NaN stay as they are.
        return typed(f"if({value} = 0 OR isnan({value}), {value}, sign({value}))", value.type)
    return typed(f"{'-' if call.node.name == 'NEGATIVE' else call.node.name}({value})", value.type)
