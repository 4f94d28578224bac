"""LIKE, SIMILAR TO and regular expressions. DuckDB's RE2 runs those that it reads as Java does."""

from collections.abc import Callable

from sync_project.model.errors import TableError
from sync_project.query.functions.arguments import argument, texts_of, whole
from sync_project.query.java import regexes
from sync_project.query.java.regex_syntax import LINE_ENDS, Translation
from sync_project.query.row_functions import by_row, checked
from sync_project.query.values import BOOLEAN, INT, TEXT, Call, Function, Value, quoted, typed

_contains = by_row(regexes.contains, "ss", "b")
_extract = by_row(regexes.extract, "ssi", "s")
_extract_all = by_row(regexes.extract_all, "ssi", "l")
_position = by_row(regexes.position, "ss", "i")
_replace = by_row(regexes.replace, "sss", "s")
_like = by_row(regexes.like, "sssb", "b")


def like(call: Call) -> Value:
    text, pattern = texts_of(call)
    escape = quoted(call.node.words[0] if call.node.words else "")
    if call.node.words and len(call.node.words[0]) != 1:
        raise TableError("ESCAPE takes one character.")
    exact = _like(text, pattern, escape, call.node.name == "SIMILAR TO")
    if call.node.name == "SIMILAR TO":
        return Value(exact, BOOLEAN)
    usual = f"({text} LIKE {pattern}{f' ESCAPE {escape}' if call.node.words else ''})"
    if "_" not in (call[1].literal or "_"):
        return Value(usual, BOOLEAN)
    return Value(f"if(regexp_matches({text}, '[{LINE_ENDS}]'), {exact}, {usual})", BOOLEAN)


def _quickest(call: Call, exact: str, native: Callable[[str], str] | None = None) -> str:
    """`native` gives DuckDB's own call for a pattern in RE2's syntax."""
    if not (pattern := call[1].literal):
        return exact
    checked(regexes.compiled, pattern)
    translation = Translation(pattern)
    if native is None or not translation.portable:
        return exact
    sql = native(quoted(translation.for_re2))
    if translation.for_re2 == translation.for_regex:
        return sql
    # Java's $ also matches before a last line break.
    return f"if(regexp_matches({texts_of(call)[0]}, '[{LINE_ENDS}]$'), {exact}, {sql})"


def _regexp(call: Call) -> Value:
    text, pattern = texts_of(call)
    return Value(
        _quickest(call, _contains(text, pattern), lambda re2: f"regexp_matches({text}, {re2})"), BOOLEAN
    )


def _regexp_extract(call: Call) -> Value:
    text, pattern, *_ = texts_of(call)
    group = "0" if len(call) == 2 else whole(call[2], call.zone)
    groups = checked(regexes.compiled, call[1].literal or "").groups
    native = group.isdecimal() and int(group) <= min(groups, 9)
    exact = _extract(text, pattern, group)
    return Value(
        _quickest(
            call, exact, (lambda re2: f"regexp_extract_all({text}, {re2}, {group})[1]") if native else None
        ),
        TEXT,
    )


def _regexp_replace(call: Call) -> Value:
    """RE2 skips an empty match that follows another match, and Java does not."""
    text, pattern, new = texts_of(call)
    differs = checked(regexes.compiled, call[1].literal or "").match("") and call[2].literal != ""

    def native(re2: str) -> str:
        return f"regexp_replace({text}, {re2}, replace({new}, '\\', '\\\\'), 'g')"

    return Value(_quickest(call, _replace(text, pattern, new), None if differs else native), TEXT)


def _regexp_extract_all(call: Call) -> Value:
    text, pattern, *_ = texts_of(call)
    group = argument("i", call[2], call.zone) if len(call) == 3 else 1
    return Value(_quickest(call, _extract_all(text, pattern, group)), TEXT, collection="ARRAY")


PATTERN_FUNCTIONS = {
    "REGEXP": Function(_regexp, 2, 2),
    "REGEXP_EXTRACT": Function(_regexp_extract, 2, 3),
    "REGEXP_SUBSTR": Function(_regexp_extract, 2, 2),
    "REGEXP_EXTRACT_ALL": Function(_regexp_extract_all, 2, 3),
    "REGEXP_COUNT": Function(
        lambda c: typed(_quickest(c, f"len({_extract_all(*texts_of(c), 0)})"), INT), 2, 2
    ),
    "REGEXP_INSTR": Function(lambda c: typed(_quickest(c, _position(*texts_of(c))), INT), 2, 2),
    "REGEXP_REPLACE": Function(_regexp_replace, 3, 3),
}
