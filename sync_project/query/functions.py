"""Every function and operator, by name."""

from collections.abc import Callable, Sequence

from sync_project.model.errors import TableError
from sync_project.model.types import DataType, Kind
from sync_project.query.arithmetic import arithmetic, rounded, same_type, to_whole
from sync_project.query.casts import cast, condition, number, unified
from sync_project.query.texts import TEXT_FUNCTIONS, like
from sync_project.query.times import TIME_FUNCTIONS, local, to_unit
from sync_project.query.values import (
    BIGINT,
    BINARIES,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    INTEGERS,
    NUMBERS,
    TEXT,
    TEXTS,
    Call,
    Function,
    Value,
    typed,
)


def _argument(letter: str, value: Value, zone: str) -> Value:
    if letter == "t":
        return local(value, zone)
    if letter == "s":
        return cast(value, TEXT, zone)
    given = number(value)
    if letter == "i" and given.kind not in INTEGERS and given.type.whole_digits != given.type.length:
        raise TableError(f"A whole number is needed here, not {value.type}.", "Convert it with CAST.")
    return cast(given, BIGINT if letter == "i" else DOUBLE, zone)


def _template(letters: str, result: DataType, sql: str, *defaults: str) -> Function:
    """`letters` has one per argument: s for text, i for an integer, d for a double and t for a timestamp."""
    fewest = len(letters) - len(defaults)

    def translate(call: Call) -> Value:
        given = [
            _argument(letter, value, call.zone)
            for letter, value in zip(letters, call.arguments, strict=False)
        ]
        return typed(sql.format(*given, *defaults[len(call) - fewest :]), result)

    return Function(translate, fewest, len(letters))


def _cast(call: Call) -> Value:
    wanted = call.node.type
    assert wanted is not None
    value = cast(call[0], wanted, call.zone, trying=call.node.name == "TRY_CAST")
    return (
        Value(f"rpad({value}, {wanted.length}, ' ')", wanted) if call.node.words and wanted.length else value
    )


def _lenient_cast(call: Call) -> Value:
    """In Flink CDC, text that is no number gives NULL, and '1.5' is the integer 1."""
    wanted = call.node.type
    if wanted is None or call[0].kind not in TEXTS or wanted.kind not in NUMBERS - {Kind.BOOLEAN}:
        return _cast(call)
    exact = cast(call[0], wanted, call.zone, trying=True)
    rough = cast(cast(call[0], DOUBLE, call.zone, trying=True), wanted, call.zone)
    return Value(f"CASE WHEN {exact} IS NULL THEN {rough} ELSE {exact} END", wanted)


def _case(call: Call) -> Value:
    *results, otherwise = unified([*call.arguments[1::2], call[-1]], call.zone)
    tests = map(condition, call.arguments[:-1:2])
    branches = " ".join(f"WHEN {test} THEN {result}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {branches} ELSE {otherwise} END", otherwise.type, null=otherwise.null)


def _coalesce(call: Call) -> Value:
    values = unified(call.arguments, call.zone)
    return Value(f"coalesce({', '.join(map(str, values))})", values[0].type, null=values[0].null)


def _null_if(call: Call) -> Value:
    left, right = unified(call.arguments, call.zone)
    return Value(f"CASE WHEN {left} = {right} THEN NULL ELSE {call[0]} END", call[0].type, null=call[0].null)


def _extreme(call: Call) -> Value:
    values = unified(call.arguments, call.zone)
    known = " AND ".join(f"{value} IS NOT NULL" for value in values)
    return Value(
        f"CASE WHEN {known} THEN {call.node.name}({', '.join(map(str, values))}) END", values[0].type
    )


def _whole(call: Call) -> Value:
    return to_unit(call) if call.node.words else to_whole(call)


def _logarithm(call: Call) -> Value:
    *base, value = (f"ln({_argument('d', value, call.zone)})" for value in call.arguments)
    return typed(" / ".join([value, *base]), DOUBLE)


def _hex(call: Call) -> Value:
    value = call[0]
    if value.kind not in BINARIES:
        value = cast(value, BIGINT if value.kind in INTEGERS else TEXT, call.zone)
    return Value(f"hex({value})", TEXT)


def _comparison(call: Call) -> Value:
    first, *rest = unified(call.arguments, call.zone)
    name = call.node.name
    if name == "IN":
        return Value(f"({first} IN ({', '.join(map(str, rest))}))", BOOLEAN)
    return Value(f"({first} {name} {' AND '.join(map(str, rest))})", BOOLEAN)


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


_SUBSTRING = "CASE WHEN {2} >= 0 THEN if({1} < -length({0}), '', substr({0}, if({1} = 0, 1, {1}), {2})) END"
_PAD = "CASE WHEN {{1}} >= 0 AND {{2}} <> '' THEN {}({{0}}, CAST({{1}} AS INT), {{2}}) END"
_INITCAP = (
    "array_to_string(list_transform(regexp_extract_all({0}, '[A-Za-z0-9]+|[^A-Za-z0-9]+'), lambda word:"
    " if(regexp_matches(word, '^[A-Za-z0-9]'), upper(word[1]) || lower(word[2:]), word)), '')"
)
_LOCATE = (
    "CASE WHEN strpos(substr({1}, greatest({2}, 1)), {0}) = 0 THEN {2} * 0"
    " ELSE strpos(substr({1}, greatest({2}, 1)), {0}) + if({2} < 1, 1, {2}) - 1 END"
)
_ON_DOUBLES = (
    "SQRT",
    "EXP",
    "LN",
    "LOG2",
    "LOG10",
    "SIN",
    "COS",
    "TAN",
    "ASIN",
    "ACOS",
    "ATAN",
    "DEGREES",
    "RADIANS",
)

FUNCTIONS: dict[str, Function] = {
    **TEXT_FUNCTIONS,
    **TIME_FUNCTIONS,
    **dict.fromkeys(("CAST", "TRY_CAST"), Function(_cast, 1, 1)),
    "IF": Function(_case, 3, 3),
    "COALESCE": Function(_coalesce, 1, None),
    "IFNULL": Function(_coalesce, 2, 2),
    "NULLIF": Function(_null_if, 2, 2),
    **dict.fromkeys(("GREATEST", "LEAST"), Function(_extreme, 1, None)),
    "MOD": Function(arithmetic, 2, 2),
    **dict.fromkeys(("ABS", "SIGN"), Function(same_type, 1, 1)),
    **dict.fromkeys(("ROUND", "TRUNCATE"), Function(rounded, 1, 2)),
    **dict.fromkeys(("FLOOR", "CEIL", "CEILING"), Function(_whole, 1, 1)),
    **{name: _template("d", DOUBLE, name + "({0})") for name in _ON_DOUBLES},
    **dict.fromkeys(("POWER", "POW"), _template("dd", DOUBLE, "pow({0}, {1})")),
    "ATAN2": _template("dd", DOUBLE, "atan2({0}, {1})"),
    "LOG": Function(_logarithm, 1, 2),
    "PI": _template("", DOUBLE, "pi()"),
    "HEX": Function(_hex, 1, 1),
    # Java has these two cases that DuckDB lacks.
    "UPPER": _template("s", TEXT, "upper(replace({0}, 'ß', 'SS'))"),
    "LOWER": _template("s", TEXT, "lower(replace({0}, 'İ', 'i\u0307'))"),
    "INITCAP": _template("s", TEXT, _INITCAP),
    **dict.fromkeys(("CHAR_LENGTH", "CHARACTER_LENGTH", "LENGTH"), _template("s", INT, "length({0})")),
    **dict.fromkeys(("SUBSTRING", "SUBSTR"), _template("sii", TEXT, _SUBSTRING, "2147483647")),
    "LEFT": _template("si", TEXT, "left({0}, if({1} < 0, 0, {1}))"),
    "RIGHT": _template("si", TEXT, "right({0}, if({1} < 0, 0, {1}))"),
    "LTRIM": _template("ss", TEXT, "ltrim({0}, {1})", "' '"),
    "RTRIM": _template("ss", TEXT, "rtrim({0}, {1})", "' '"),
    "BTRIM": _template("ss", TEXT, "trim({0}, {1})", "' '"),
    "LPAD": _template("sis", TEXT, _PAD.format("lpad")),
    "RPAD": _template("sis", TEXT, _PAD.format("rpad")),
    "REPLACE": _template("sss", TEXT, "replace({0}, {1}, {2})"),
    "REPEAT": _template("si", TEXT, "repeat({0}, {1})"),
    "REVERSE": _template("s", TEXT, "array_to_string(list_reverse(string_split({0}, '')), '')"),
    "OVERLAY": _template(
        "ssii", TEXT, "left({0}, {2} - 1) || {1} || substr({0}, {2} + if({3} < 0, length({1}), {3}))", "-1"
    ),
    "POSITION": _template("ss", INT, "strpos({1}, {0})"),
    "INSTR": _template("ss", INT, "strpos({0}, {1})"),
    "LOCATE": _template("ssi", INT, _LOCATE, "1"),
    "SPLIT_INDEX": _template(
        "ssi",
        TEXT,
        "CASE WHEN {2} >= 0 AND {0} <> '' AND {1} IS NOT NULL THEN string_split({0}, {1})[{2} + 1] END",
    ),
    "STARTSWITH": _template("ss", BOOLEAN, "starts_with({0}, {1})"),
    "ENDSWITH": _template("ss", BOOLEAN, "ends_with({0}, {1})"),
    "ASCII": _template("s", INT, "ascii({0})"),
    "CHR": _template("i", TEXT, "if({0} < 0, '', chr(CAST({0} % 256 AS INT)))"),
    "TO_BASE64": _template("s", TEXT, "to_base64(encode({0}))"),
    "FROM_BASE64": _template("s", TEXT, "decode(from_base64({0}))"),
    "REGEXP": _template("ss", BOOLEAN, "regexp_matches({0}, {1})"),
    "DATEDIFF": _template("tt", INT, "CAST({0} AS DATE) - CAST({1} AS DATE)"),
    "LAST_DAY": _template("t", DATE, "last_day({0})"),
}

OPERATORS: dict[str, Callable[[Call], Value]] = {
    **dict.fromkeys(("+", "-", "*", "/"), arithmetic),
    **dict.fromkeys(("=", "<>", "<", "<=", ">", ">=", "IN", "BETWEEN"), _comparison),
    **dict.fromkeys(("IS DISTINCT FROM", "IS NOT DISTINCT FROM"), _comparison),
    **dict.fromkeys(("AND", "OR"), lambda call: connected(call.node.name, call.arguments)),
    "NOT": lambda call: Value(f"(NOT {condition(call[0])})", BOOLEAN),
    "NEGATIVE": same_type,
    "IS": _is,
    "LIKE": like,
    "CASE": _case,
    "LENIENT CAST": _lenient_cast,
    "EPOCH MILLISECONDS": lambda call: typed(f"epoch_ms({call[0]})", BIGINT),
}
