"""Functions of numbers."""

import math
import secrets

from sync_project.model.errors import TableError
from sync_project.query.casts import cast
from sync_project.query.functions.arguments import argument, template
from sync_project.query.functions.arithmetic import arithmetic, rounded, same_type, to_whole
from sync_project.query.functions.times import to_unit
from sync_project.query.java import random_numbers
from sync_project.query.row_functions import by_row
from sync_project.query.syntax import names_a_column
from sync_project.query.values import (
    BIGINT,
    BINARIES,
    DOUBLE,
    INT,
    INTEGERS,
    TEXT,
    Call,
    Function,
    Value,
    typed,
)

_ON_DOUBLES = (
    "SQRT", "EXP", "LN", "LOG2", "LOG10", "SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN",
    "COT", "SINH", "COSH", "TANH", "DEGREES", "RADIANS",
)  # fmt: skip
_first_double = by_row(random_numbers.first_double, "i", "d")
_first_integer = by_row(random_numbers.first_integer, "ii", "i")


def _whole(call: Call) -> Value:
    return to_unit(call) if call.node.words else to_whole(call)


def _logarithm(call: Call) -> Value:
    *base, value = (f"ln({argument('d', value, call.zone)})" for value in call.arguments)
    return typed(" / ".join([value, *base]), DOUBLE)


def _hex(call: Call) -> Value:
    value = call[0]
    if value.kind not in BINARIES:
        value = cast(value, BIGINT if value.kind in INTEGERS else TEXT, call.zone)
    return Value(f"hex({value})", TEXT)


def _noise() -> str:
    """Random digits that hold for one row of one batch, as the SQL around them may use them twice."""
    return f"md5(concat('{secrets.token_hex(16)}', epoch_us(now()), ' ', n))"


def _seeded(call: Call) -> Value:
    if not names_a_column(call.node.arguments[0]):
        raise TableError(
            f"With a constant seed, the value of {call.node.name} depends on the order of rows.",
            "Leave the seed out, or give a column.",
        )
    given = [argument("i", value, call.zone) for value in call.arguments]
    return Value(_first_double(*given), DOUBLE) if len(call) == 1 else typed(_first_integer(*given), INT)


def _random(call: Call) -> Value:
    if len(call) > (call.node.name == "RAND_INTEGER"):
        return _seeded(call)
    fraction = f"(CAST('0x' || left({_noise()}, 13) AS BIGINT) / {16**13})"
    if call.node.name == "RAND":
        return typed(fraction, DOUBLE)
    bound = argument("i", call[0], call.zone)
    refusal = "error('the bound of RAND_INTEGER must be positive')"
    return typed(f"if({bound} <= 0, {refusal}, floor({fraction} * {bound}))", INT)


def _uuid(_: Call) -> Value:
    return Value(rf"regexp_replace({_noise()}, '(.{{8}})(.{{4}}).(...).(...)', '\1-\2-4\3-a\4-')", TEXT)


NUMBER_FUNCTIONS = {
    "MOD": Function(arithmetic, 2, 2),
    **dict.fromkeys(("ABS", "SIGN"), Function(same_type, 1, 1)),
    **dict.fromkeys(("ROUND", "TRUNCATE"), Function(rounded, 1, 2)),
    **dict.fromkeys(("FLOOR", "CEIL", "CEILING"), Function(_whole, 1, 1)),
    **{name: template("d", DOUBLE, name + "({0})") for name in _ON_DOUBLES},
    **dict.fromkeys(("POWER", "POW"), template("dd", DOUBLE, "pow({0}, {1})")),
    "ATAN2": template("dd", DOUBLE, "atan2({0}, {1})"),
    "LOG": Function(_logarithm, 1, 2),
    "PI": template("", DOUBLE, "pi()"),
    "HEX": Function(_hex, 1, 1),
    "BIN": template("i", TEXT, "bin({0})"),
    "E": template("", DOUBLE, f"'{math.e}'"),
    "RAND": Function(_random, 0, 1, volatile=True),
    "RAND_INTEGER": Function(_random, 1, 2, volatile=True),
    "UUID": Function(_uuid, 0, 0, volatile=True),
}
