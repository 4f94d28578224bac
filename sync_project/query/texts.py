"""Functions on text that need more than a template: patterns and JSON."""

import re

from sync_project.model.errors import TableError
from sync_project.model.types import Kind
from sync_project.query.casts import cast
from sync_project.query.values import (
    BINARIES,
    BOOLEAN,
    INTEGERS,
    NUMBERS,
    TEXT,
    Call,
    Function,
    Value,
    quoted,
)

_JSON_STEP = r"""\.([^.\[\]*"'\s]+)|\[(\d+)\]|\.?\[['"]([^'"\\]*)['"]\]|\."([^"\\]*)\""""
_JSON_TOKEN = r'("((?:[^"\\]|\\.)*)")|(-?\d[\d.eE+-]*)'  # This matches a string, its content, or a number.
_FENCED = "\\1\x01\\3\x01"
_NUMBER_MARK = r"\\u0001number:"


def _texts(call: Call) -> list[str]:
    return [cast(value, TEXT, call.zone).sql for value in call.arguments]


def like(call: Call) -> Value:
    text, pattern = _texts(call)
    escape = f" ESCAPE {quoted(call.node.words[0])}" if call.node.words else ""
    return Value(f"({text} LIKE {pattern}{escape})", BOOLEAN)


def _concat_with(call: Call) -> Value:
    return Value(f"concat_ws({', '.join(_texts(call))})", TEXT)


def _trim(call: Call) -> Value:
    text, characters, *_ = [*_texts(call), "' '"]
    function = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}[call.node.words[0]]
    return Value(f"{function}({text}, {characters})", TEXT)


def _hash(call: Call) -> Value:
    name = call.node.name.lower()
    if name == "sha2":
        if call.whole_literal(1, "length", 256) != 256:
            raise TableError("SHA2 is supported with a length of 256 only.")
        name = "sha256"
    return Value(f"{name}({call[0] if call[0].kind in BINARIES else _texts(call)[0]})", TEXT)


def _regexp_extract(call: Call) -> Value:
    text, pattern, *_ = _texts(call)
    group = call.whole_literal(2, "group", 0)
    return Value(f"regexp_extract_all({text}, {pattern}, {group})[1]", TEXT)


def _regexp_replace(call: Call) -> Value:
    """Flink takes the replacement literally."""
    text, pattern, replacement = _texts(call)
    return Value(f"regexp_replace({text}, {pattern}, replace({replacement}, '\\', '\\\\'), 'g')", TEXT)


def _json_at(call: Call) -> tuple[str, str]:
    """Returns the document, which is NULL if it is not valid JSON, and the path in DuckDB's syntax."""
    written = call.literal(1, "path")
    path = re.sub(r"(?i)^\s*(lax|strict)\s+", "", written).strip()
    if not re.fullmatch(rf"\$(?:{_JSON_STEP})*", path):
        raise TableError(f"The JSON path {written!r} is not supported.", "Use names and indexes: '$.a[0].b'.")
    steps = (
        f"[{m[2]}]" if m[2] else f'."{m[1] or m[3] or m[4] or ""}"' for m in re.finditer(_JSON_STEP, path)
    )
    text = _texts(call)[0]
    return f"CASE WHEN json_valid({text}) THEN {text} END", quoted("$" + "".join(steps))


def _json_value(call: Call) -> Value:
    """DuckDB would read a number as a double, so numbers are made strings first."""
    document, path = _json_at(call)
    wanted = call.node.type or TEXT

    def scalar(of: str) -> Value:
        is_scalar = f"json_type({document}, {path}) NOT IN ('OBJECT', 'ARRAY')"
        text = Value(f"CASE WHEN {is_scalar} THEN json_extract_string({of}, {path}) END", TEXT)
        return cast(text, wanted, call.zone, trying=True)

    exact = scalar(_replaced(document, _JSON_TOKEN, r'"\2\3"'))
    if wanted.kind in INTEGERS:  # 1e3 is an integer, but its text does not parse as one.
        return Value(f"coalesce({exact}, {scalar(document)})", wanted)
    return exact


def _json_query(call: Call) -> Value:
    """Numbers pass through DuckDB as marked strings. No valid document holds a bare control character."""
    document, path = _json_at(call)
    fenced = f"replace({_replaced(document, _JSON_TOKEN, _FENCED)}, chr(1) || chr(1), '')"
    marked = _replaced(fenced, r"\x01([^\x01]+)\x01", rf'"{_NUMBER_MARK}\1"')
    part = _replaced(f"CAST(json_extract({marked}, {path}) AS VARCHAR)", f'"{_NUMBER_MARK}([^"]+)"', r"\1")
    return Value(f"CASE WHEN json_type({document}, {path}) IN ('OBJECT', 'ARRAY') THEN {part} END", TEXT)


def _replaced(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {quoted(pattern)}, {quoted(replacement)}, 'g')"


def _json_exists(call: Call) -> Value:
    found = f"coalesce(json_exists({', '.join(_json_at(call))}), FALSE)"
    return Value(f"CASE WHEN {call[0]} IS NOT NULL THEN {found} END", BOOLEAN)


def _json_members(call: Call) -> list[str]:
    """Returns the arguments as JSON. Results of JSON functions are nested, and a DECIMAL keeps all its digits."""
    members = []
    for node, value in zip(call.node.arguments, call.arguments, strict=True):
        text = cast(value, TEXT, call.zone).sql
        if node.name not in ("JSON_OBJECT", "JSON_ARRAY") and value.kind not in (Kind.JSON, Kind.DECIMAL):
            text = f"CAST(to_json({value if value.kind in NUMBERS else text}) AS VARCHAR)"
        members.append(text)
    return members


def _json_object(call: Call) -> Value:
    if len(call) % 2:
        raise TableError(
            "JSON_OBJECT needs a value for each key.", "Write JSON_OBJECT('key' VALUE value, ...)."
        )
    members = _json_members(call)
    pairs = {call.literal(n, "key"): (members[n], members[n + 1]) for n in range(0, len(call), 2)}
    return _enclosed(
        "{}", [f"{key} || ':' || coalesce({value}, 'null')" for _, (key, value) in sorted(pairs.items())]
    )


def _json_array(call: Call) -> Value:
    return _enclosed("[]", _json_members(call))


def _enclosed(brackets: str, members: list[str]) -> Value:
    return Value(
        f"('{brackets[0]}' || concat_ws(',', {', '.join(members) or 'NULL'}) || '{brackets[1]}')", TEXT
    )


TEXT_FUNCTIONS = {
    **dict.fromkeys(("MD5", "SHA1", "SHA256"), Function(_hash, 1, 1)),
    "SHA2": Function(_hash, 2, 2),
    "CONCAT": Function(lambda call: Value(f"({' || '.join(_texts(call))})", TEXT), 1, None),
    "CONCAT_WS": Function(_concat_with, 2, None),
    "TRIM": Function(_trim, 1, 2),
    "REGEXP_EXTRACT": Function(_regexp_extract, 2, 3),
    "REGEXP_REPLACE": Function(_regexp_replace, 3, 3),
    "JSON_VALUE": Function(_json_value, 2, 2),
    "JSON_QUERY": Function(_json_query, 2, 2),
    "JSON_EXISTS": Function(_json_exists, 2, 2),
    "JSON_OBJECT": Function(_json_object, 0, None),
    "JSON_ARRAY": Function(_json_array, 0, None),
}
