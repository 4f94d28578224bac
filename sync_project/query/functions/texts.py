"""Functions of text."""

from sync_project.model.errors import TableError
from sync_project.model.types import Kind
from sync_project.query.common_types import merged
from sync_project.query.functions.arguments import argument, template, texts_of
from sync_project.query.java import strings
from sync_project.query.row_functions import RowFunction, by_row
from sync_project.query.values import (
    BOOLEAN,
    FLOATS,
    INT,
    INTEGERS,
    TEXT,
    TEXTS,
    Call,
    Function,
    Value,
    quoted,
    typed,
)

_SUBSTRING = "CASE WHEN {2} >= 0 THEN if({1} < -length({0}), '', substr({0}, if({1} = 0, 1, {1}), {2})) END"
_INITCAP = (
    "array_to_string(list_transform(regexp_extract_all({0}, '[A-Za-z0-9]+|[^A-Za-z0-9]+'), lambda word:"
    " if(regexp_matches(word, '^[A-Za-z0-9]'), upper(word[1]) || lower(word[2:]), word)), '')"
)
_LOCATE = (
    "CASE WHEN {1} IS NULL OR {2} IS NULL THEN NULL WHEN {0} = '' THEN 1"
    " WHEN strpos(substr({1}, greatest({2}, 1)), {0}) = 0 THEN 0"
    " ELSE strpos(substr({1}, greatest({2}, 1)), {0}) + greatest({2}, 1) - 1 END"
)
_DOUBLE = r"[\x00- ]*[+-]?(NaN|Infinity|(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?[dDfF]?)[\x00- ]*"
_WHITE_SPACE = r"'[\t-\r\x1c- \x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}]'"
_TESTS = {"IS_DECIMAL": _DOUBLE, "IS_DIGIT": r"\p{Nd}+", "IS_ALPHA": r"\pL+"}
# DuckDB changes case one character for one. Java does too, for ASCII, Chinese and most of Latin and Cyrillic.
_UNUSUAL_CASE = r"'[^\x00-\xde\xe0-\x{12f}\x{400}-\x{45f}\x{3000}-\x{9fff}]'"
_upper, _lower = by_row(strings.upper, "s", "s"), by_row(strings.lower, "s", "s")
_pad = by_row(strings.pad, "sisb", "s")
_overlay, _unit_count = by_row(strings.overlay, "ssii", "s"), by_row(strings.unit_count, "s", "i")
_replace = by_row(strings.replace, "sss", "s")
_occurrence = by_row(strings.occurrence, "ssii", "i")
_url_part, _url_parameter = by_row(strings.url_part, "ss", "s"), by_row(strings.url_parameter, "sss", "s")


def _case_change(name: str, exact: RowFunction) -> Function:
    def translate(call: Call) -> Value:
        [text] = texts_of(call)
        return Value(f"if(regexp_matches({text}, {_UNUSUAL_CASE}), {exact(text)}, {name}({text}))", TEXT)

    return Function(translate, 1, 1)


def _has_pairs(*texts: object) -> str:
    """Whether there is a character, such as an emoji, that Java counts as two."""
    return rf"regexp_matches(concat({', '.join(map(str, texts))}), '[^\x00-\x{{ffff}}]')"


def _padded(call: Call) -> Value:
    text, length, padding = (argument(*pair, call.zone) for pair in zip("sis", call.arguments, strict=True))
    return Value(
        f"CASE WHEN {_has_pairs(text, padding)} THEN {_pad(text, length, padding, call.node.name == 'LPAD')}"
        f" WHEN {length} >= 0 AND {padding} <> '' THEN {call.node.name}({text}, CAST({length} AS INT), {padding}) END",
        TEXT,
    )


def _overlaid(call: Call) -> Value:
    text, new, start, *given = (
        argument(*pair, call.zone) for pair in zip("ssii", call.arguments, strict=False)
    )
    length = given[0].sql if given else f"length({new})"
    exact = _overlay(text, new, start, given[0] if given else _unit_count(new))
    usual = f"{start} BETWEEN 1 AND length({text}) AND {length} > 0 AND NOT {_has_pairs(text, new)}"
    return Value(
        f"if({usual}, left({text}, {start} - 1) || {new} || substr({text}, {start} + {length}), {exact})",
        TEXT,
    )


def _replaced(call: Call) -> Value:
    text, old, new = texts_of(call)
    usual = f"replace({text}, {old}, {new})"
    return Value(usual if call[1].literal else f"if({old} = '', {_replace(text, old, new)}, {usual})", TEXT)


def _instr(call: Call) -> Value:
    if len(call) == 2:
        return typed(f"strpos({', '.join(texts_of(call))})", INT)
    return template("ssii", INT, _occurrence("{0}", "{1}", "{2}", "{3}"), "1").translate(call)


def _split_index(call: Call) -> Value:
    """The separator may be a character's code. An empty one stands for white space."""
    text, separator, _ = texts_of(call)
    if call[1].kind in INTEGERS:
        separator = f"CASE WHEN {call[1]} BETWEEN 1 AND 255 THEN chr(CAST({call[1]} AS INT)) END"
    pieces = f"string_split({text}, {separator})"
    if not call[1].literal:
        pieces = rf"if({separator} = '', regexp_split_to_array({text}, {_WHITE_SPACE}), {pieces})"
    index = argument("i", call[2], call.zone)
    return Value(
        f"CASE WHEN {index} >= 0 AND {text} <> '' AND {separator} IS NOT NULL THEN ({pieces})[{index} + 1] END",
        TEXT,
    )


def _is_spelled(call: Call) -> Value:
    """These give FALSE for NULL."""
    name, kind = call.node.name, call[0].kind
    if kind in TEXTS:
        return Value(f"(regexp_full_match({call[0]}, {quoted(_TESTS[name])}) IS TRUE)", BOOLEAN)
    passing = {"IS_DECIMAL": INTEGERS | FLOATS, "IS_DIGIT": INTEGERS}.get(name, ())
    if kind is Kind.DECIMAL:
        raise TableError(f"{name} does not take a DECIMAL.", "Convert it with CAST.")
    return Value(f"({call[0]} IS NOT NULL AND {kind in passing})", BOOLEAN)


def _parse_url(call: Call) -> Value:
    return Value((_url_part if len(call) == 2 else _url_parameter)(*texts_of(call)), TEXT)


def _concat_with(call: Call) -> Value:
    return Value(f"concat_ws({', '.join(texts_of(call))})", TEXT)


def _trim(call: Call) -> Value:
    text, characters, *_ = [*texts_of(call), "' '"]
    function = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}[call.node.words[0]]
    return Value(f"{function}({text}, {characters})", TEXT)


def _element(call: Call) -> Value:
    index, values = argument("i", call[0], call.zone), merged(call.arguments[1:], call.zone)
    return Value(f"CASE WHEN {index} > 0 THEN [{', '.join(map(str, values))}][{index}] END", values[0].type)


TEXT_FUNCTIONS = {
    "TRANSLATE": template("sss", TEXT, "translate({0}, coalesce({1}, ''), coalesce({2}, ''))"),
    "CONCAT": Function(lambda call: Value(f"({' || '.join(texts_of(call))})", TEXT), 1, None),
    "CONCAT_WS": Function(_concat_with, 2, None),
    "TRIM": Function(_trim, 1, 2),
    "UPPER": _case_change("upper", _upper),
    "LOWER": _case_change("lower", _lower),
    "INITCAP": template("s", TEXT, _INITCAP),
    **dict.fromkeys(("CHAR_LENGTH", "CHARACTER_LENGTH", "LENGTH"), template("s", INT, "length({0})")),
    **dict.fromkeys(("SUBSTRING", "SUBSTR"), template("sii", TEXT, _SUBSTRING, "2147483647")),
    "LEFT": template("si", TEXT, "left({0}, if({1} < 0, 0, {1}))"),
    "RIGHT": template("si", TEXT, "right({0}, if({1} < 0, 0, {1}))"),
    "LTRIM": template("ss", TEXT, "ltrim({0}, {1})", "' '"),
    "RTRIM": template("ss", TEXT, "rtrim({0}, {1})", "' '"),
    "BTRIM": template("ss", TEXT, "trim({0}, {1})", "' '"),
    **dict.fromkeys(("LPAD", "RPAD"), Function(_padded, 3, 3)),
    "REPLACE": Function(_replaced, 3, 3),
    "REPEAT": template("si", TEXT, "repeat({0}, {1})"),
    "REVERSE": template("s", TEXT, "array_to_string(list_reverse(string_split({0}, '')), '')"),
    "OVERLAY": Function(_overlaid, 3, 4),
    **dict.fromkeys(("POSITION", "LOCATE"), template("ssi", INT, _LOCATE, "1")),
    "INSTR": Function(_instr, 2, 4),
    "SPLIT_INDEX": Function(_split_index, 3, 3),
    "STARTSWITH": template("ss", BOOLEAN, "starts_with({0}, {1})"),
    "ENDSWITH": template("ss", BOOLEAN, "ends_with({0}, {1})"),
    **dict.fromkeys(_TESTS, Function(_is_spelled, 1, 1)),
    "ELT": Function(_element, 2, None),
    "PARSE_URL": Function(_parse_url, 2, 3),
}
