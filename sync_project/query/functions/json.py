"""Functions that read and write JSON. The words of a call are its clauses, such as "NULL ON ERROR"."""

import re
from collections.abc import Callable

from sync_project.model.errors import TableError
from sync_project.model.types import Kind
from sync_project.query.casts import cast
from sync_project.query.functions.arguments import template, texts_of
from sync_project.query.java import json_paths
from sync_project.query.row_functions import by_row, checked
from sync_project.query.values import (
    BINARIES,
    BOOLEAN,
    DOUBLE,
    FLOATS,
    INTEGERS,
    NUMBERS,
    TEXT,
    Call,
    Function,
    Value,
    quoted,
    sql_type,
)

_TOKEN = r'("((?:[^"\\]|\\.)*)")|(-?\d[\d.eE+-]*)'  # This matches a string, its content, or a number.
_AS_STRING = r'"\2\3"'
# DuckDB takes NaN and a last comma, does not see an escaped key as a repeat, and spells some numbers otherwise.
_UNUSUAL = r"(?i:(^|[:,\[])\s*(-?(nan|inf)|-?[\d.]+e|-?0\.0{6}|-0\b))|,\s*[}\]]|\\u00[2-7]\w[^\"]*\"\s*:"
_scalar = by_row(json_paths.scalar, "ss", "s")
_exists = by_row(json_paths.exists, "ss", "s")
_query = by_row(json_paths.query, "sss", "s")
_is_json = by_row(json_paths.is_json, "ss", "b")
_number = by_row(json_paths.number, "s", "s")


def _clause(call: Call, ending: str, default: str) -> str:
    return next(
        (word.removesuffix(ending).strip() for word in call.node.words if word.endswith(ending)), default
    )


def _path(call: Call) -> str:
    checked(json_paths.path_of, written := call.literal(1, "path"))
    return quoted(written)


def _quickest(call: Call, exact: str, native: Callable[[str, str], str]) -> str:
    """DuckDB follows a plain path itself, in a plain document where no key of the path comes twice."""
    path, text, steps, unusual = json_paths.path_of(call.literal(1, "path")), texts_of(call)[0], "$", _UNUSUAL
    if call.node.words or path.counts or not path.definite or not path.steps:
        return exact
    for step, _ in path.steps:
        if isinstance(step, tuple) and 0 <= step[0] < 2**31:
            steps += f"[{step[0]}]"
        elif isinstance(step, str) and re.fullmatch(r"[\w -]+", step):
            steps, unusual = f'{steps}."{step}"', rf'{unusual}|(?s:"{step}"\s*:.*"{step}"\s*:)'
        else:
            return exact
    usual = f"json_valid({text}) AND NOT regexp_matches({text}, {quoted(unusual)})"
    return f"CASE WHEN {usual} THEN {native(text, quoted(steps))} WHEN {text} IS NOT NULL THEN {exact} END"


def _resolved(call: Call, outcome: str, default: str = "NULL") -> str:
    """Applies ON EMPTY and ON ERROR to an outcome of json_paths, and gives text."""
    defaults = iter(texts_of(call)[2:])
    given = {word: next(defaults) for word in call.node.words if word.startswith("DEFAULT")}
    branches = []
    for mark, event in (("0", "ON EMPTY"), ("!", "ON ERROR")):
        choice = _clause(call, event, default)
        sql = {
            "ERROR": f"error({quoted(f'the JSON has no fitting value at {call[1].literal}')})",
            "EMPTY ARRAY": "'[]'", "EMPTY OBJECT": "'{}'", "TRUE": "'true'", "FALSE": "'false'",
        }.get(choice, given.get(f"{choice} {event}", "NULL"))  # fmt: skip
        if sql != "NULL":
            branches.append(f"WHEN {outcome} = '{mark}' THEN {sql}")
    value = f"regexp_extract_all({outcome}, '(?s)^=(.*)', 1)[1]"
    return f"CASE {' '.join(branches)} ELSE {value} END" if branches else value


def _json_value(call: Call) -> Value:
    def native(text: str, path: str) -> str:
        """DuckDB would read a fraction as a double, so numbers are made strings first."""
        spelled = f"regexp_replace({text}, {quoted(_TOKEN)}, {quoted(_AS_STRING)}, 'g')"
        return (
            f"CASE json_type({text}, {path}) WHEN 'OBJECT' THEN NULL WHEN 'ARRAY' THEN NULL"
            f" WHEN 'DOUBLE' THEN json_extract_string({spelled}, {path}) ELSE json_extract_string({text}, {path}) END"
        )

    wanted = call.node.type or TEXT
    text = Value(_quickest(call, _resolved(call, _scalar(texts_of(call)[0], _path(call))), native), TEXT)
    value = cast(text, wanted, call.zone, trying=True)
    if wanted.kind in INTEGERS:  # 1e3 is an integer, but its text does not parse as one.
        whole = f"TRY_CAST({cast(text, DOUBLE, call.zone, trying=True)} AS {sql_type(wanted)})"
        return Value(f"coalesce({value}, {whole})", wanted)
    return value


def _json_query(call: Call) -> Value:
    wrapper = quoted(_clause(call, "WRAPPER", "WITHOUT"))
    return Value(_resolved(call, _query(texts_of(call)[0], _path(call), wrapper)), TEXT)


def _json_exists(call: Call) -> Value:
    exact = f"CAST({_resolved(call, _exists(texts_of(call)[0], _path(call)), 'FALSE')} AS BOOLEAN)"
    sql = _quickest(call, exact, lambda text, path: f"coalesce(json_type({text}, {path}) <> 'NULL', FALSE)")
    return Value(sql, BOOLEAN)


def is_json(call: Call) -> Value:
    return Value(f"({_is_json(texts_of(call)[0], quoted(call.node.words[0]))} IS TRUE)", BOOLEAN)


def _as_json(value: Value, zone: str) -> str:
    kind, text = value.kind, cast(value, TEXT, zone).sql
    if kind is Kind.DECIMAL and value.type.scale > 6:
        return f"if(contains({text}, '0.000000'), {_number(text)}, {text})"
    if kind in FLOATS:
        return f"if(isfinite({value}), {text}, '\"' || {text} || '\"')"
    if kind is Kind.DECIMAL:
        return text
    if kind in BINARIES:
        text = f"to_base64({value})"
    elif kind in (Kind.DATETIME, Kind.INSTANT):
        text = f"rtrim(rtrim(strftime({value}, '%Y-%m-%dT%H:%M:%S.%f'), '0'), '.')"
        text += " || 'Z'" if kind is Kind.INSTANT else ""
    return f"CAST(to_json({value if kind in NUMBERS else text}) AS VARCHAR)"


def _members(call: Call) -> list[str]:
    """Only what these three functions give is nested. Other text, even a JSON column, is a string."""
    return [
        value.sql if node.name in ("JSON", "JSON_OBJECT", "JSON_ARRAY") else _as_json(value, call.zone)
        for node, value in zip(call.node.arguments, call.arguments, strict=True)
    ]


def _with_nulls(call: Call, members: list[str], default: str) -> list[str]:
    keeps = _clause(call, "ON NULL", default) == "NULL"
    return [f"coalesce({member}, 'null')" for member in members] if keeps else members


def _json_object(call: Call) -> Value:
    if len(call) % 2:
        raise TableError(
            "JSON_OBJECT needs a value for each key.", "Write JSON_OBJECT('key' VALUE value, ...)."
        )
    members = _with_nulls(call, _members(call), "NULL")
    pairs = {
        call.literal(n, "key"): f"{members[n]} || ':' || {members[n + 1]}" for n in range(0, len(call), 2)
    }
    return _enclosed("{}", [pair for _, pair in sorted(pairs.items())])


def _json_array(call: Call) -> Value:
    return _enclosed("[]", _with_nulls(call, _members(call), "ABSENT"))


def _enclosed(brackets: str, members: list[str]) -> Value:
    return Value(
        f"('{brackets[0]}' || concat_ws(',', {', '.join(members) or 'NULL'}) || '{brackets[1]}')", TEXT
    )


JSON_FUNCTIONS = {
    "JSON_VALUE": Function(_json_value, 2, 2),
    "JSON_QUERY": Function(_json_query, 2, 2),
    "JSON_EXISTS": Function(_json_exists, 2, 2),
    "JSON_OBJECT": Function(_json_object, 0, None),
    "JSON_ARRAY": Function(_json_array, 0, None),
    "JSON_STRING": Function(lambda call: Value(_members(call)[0], TEXT), 1, 1),
    "JSON_QUOTE": template("s", TEXT, by_row(json_paths.quoted, "s", "s")("{0}")),
    "JSON_UNQUOTE": template("s", TEXT, by_row(json_paths.unquoted, "s", "s")("{0}")),
    "JSON": template("s", TEXT, by_row(json_paths.compact, "s", "s")("{0}")),
}
