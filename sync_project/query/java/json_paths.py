"""JSON as Flink reads it with Jackson, and paths as it follows them with Jayway's JsonPath."""

import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

_STEP = re.compile(
    r"""(?P<deep>\.(?=\.)(?:\.(?=\[))?)?(?:
        (?P<all>\.\*|\.?\[\s*\*\s*\]) | \.(?P<length>length\(\)$) | \.(?P<name>[^.\[\s(*][^.\[\s(]*)
        | \.?\[\s*(?P<quote>['"])(?P<quoted>(?:(?!(?P=quote))[^\\])*)(?P=quote)\s*\]
        | \.?\[\s*(?P<indexes>-?\d+(?:\s*,\s*-?\d+)*)\s*\] | \.?\[(?P<slice>-?\d+:(?:-?\d+)?|:-?\d+)\]
    )""",
    re.VERBOSE,
)
_EMPTY, _ERROR = object(), object()
Selector = str | tuple[int, ...] | slice | None


def _is_single(step: Selector, deep: bool) -> bool:
    return not deep and (isinstance(step, str) or (isinstance(step, tuple) and len(step) == 1))


@dataclass(frozen=True)
class Path:
    """A step is a name, indexes, a slice or None for every member, and whether it looks at every depth."""

    lax: bool
    steps: tuple[tuple[Selector, bool], ...]
    counts: bool

    @property
    def definite(self) -> bool:
        return all(_is_single(*step) for step in self.steps)


@lru_cache(256)
def path_of(written: str) -> Path:
    mode = re.match(r"(?i)\s*(lax|strict)\s+", written)
    text = written[mode.end() if mode else 0 :].strip()
    text, at = text[1:] if text.startswith(("$", "@")) else "." + text, 0
    steps: list[tuple[Selector, bool]] = []
    counts = False
    while at < len(text) and (found := _STEP.match(text, at)):
        at, counts = found.end(), bool(found["length"])
        step: Selector = found["name"] or found["quoted"]
        if found["indexes"]:
            step = tuple(map(int, found["indexes"].split(",")))
        elif found["slice"]:
            step = slice(*(int(end) if end else None for end in found["slice"].split(":")))
        if not counts:
            steps.append((step, bool(found["deep"])))
    path = Path(mode is not None and mode[1].lower() == "lax", tuple(steps), counts)
    if at < len(text) or (counts and (not path.definite or "..length" in text)):
        raise ValueError(f"the JSON path {written!r:.80} is not supported; use names, indexes, slices and *")
    return path


def _no_constant(name: str) -> None:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=_no_constant)
_MARK = uuid.uuid4().hex
_ENCODER = json.JSONEncoder(
    ensure_ascii=False,
    sort_keys=True,
    separators=(",", ":"),
    default=lambda number: f"{_MARK}{number}{_MARK}",
)


def _parsed(text: str) -> Any:
    """Jackson stops after the first value, but a number or a word must end there."""
    text = text.lstrip(" \t\r\n")
    try:
        value, end = _DECODER.raw_decode(text)
    except (ValueError, ArithmeticError):
        return _ERROR
    except RecursionError:
        raise ValueError("the JSON nests too deeply") from None
    return value if isinstance(value, str | list | dict) or not text[end : end + 1].strip() else _ERROR


def _selected(value: Any, step: Selector, deep: bool) -> Iterator[Any]:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if step is None:
        yield from members
    elif isinstance(step, str):
        if isinstance(value, dict) and step in value:
            yield value[step]
    elif isinstance(value, list):
        size = len(value)
        yield from value[step] if isinstance(step, slice) else (value[n] for n in step if -size <= n < size)
    if deep:
        for member in members:
            yield from _selected(member, step, deep)


def _found(text: str, path: Path) -> Any:
    """Where there is nothing, or a null, a lax path is empty and a strict one is in error."""
    nothing = _EMPTY if path.lax else _ERROR
    if (document := _parsed(text)) is None:
        return _ERROR
    if document is _ERROR:
        return nothing
    values, single = [document], True
    for step, deep in path.steps:
        values = [member for value in values for member in _selected(value, step, deep)]
        if (
            single
            and isinstance(step, str)
            and not deep
            and not values
            and not (path.lax and not path.definite)
        ):
            return nothing
        single = single and _is_single(step, deep)
    if not single:
        return values
    if not values or values[0] is None:
        return nothing
    if path.counts:
        return len(values[0]) if isinstance(values[0], list | dict) else nothing
    return values[0]


def _written(value: Any) -> str:
    """A fraction passes through the encoder as a marked string. Jackson spells escapes in upper case."""
    text = _ENCODER.encode(value)
    if _MARK in text:
        text = text.replace(f'"{_MARK}', "").replace(f'{_MARK}"', "")
    if "\\u" in text:
        text = re.sub(
            r"\\u(00..)|\\.", lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], text
        )
    return text


def _outcome(found: Any, text: str = "") -> str:
    """The first character says what follows: = for a value, and else 0 for empty or ! for an error."""
    if found is _EMPTY or found is _ERROR:
        return "0" if found is _EMPTY else "!"
    return "=" + (text or _written(found)).encode(errors="replace").decode()


def exists(text: str, path: str) -> str:
    found = _found(text, path_of(path))
    return _outcome(found if found is _ERROR else found is not _EMPTY)


def scalar(text: str, path: str) -> str:
    found = _found(text, path_of(path))
    if isinstance(found, list | dict):
        found = _EMPTY if path_of(path).lax else _ERROR
    return "=" if found == "" else _outcome(found, found if isinstance(found, str) else "")


def query(text: str, path: str, wrapper: str) -> str:
    found = _found(text, path_of(path))
    if found is not _EMPTY and found is not _ERROR:
        if wrapper == "UNCONDITIONAL" or (wrapper == "CONDITIONAL" and not isinstance(found, list)):
            found = [found]
        if not isinstance(found, list | dict):
            found = _EMPTY if path_of(path).lax else _ERROR
    return _outcome(found)


def is_json(text: str, kind: str) -> bool:
    value = _parsed(text)
    shape = "OBJECT" if isinstance(value, dict) else "ARRAY" if isinstance(value, list) else "SCALAR"
    return value is not _ERROR and kind in ("VALUE", shape)


def compact(text: str) -> str | None:
    if not text.strip():
        return None
    if (value := _parsed(text)) is _ERROR:
        raise ValueError(f"the text {text!r:.80} is no JSON")
    return _outcome(value)[1:]


def quoted(text: str) -> str:
    """JSON_QUOTE escapes a slash and all but ASCII, and leaves the rarer control characters alone."""
    return (
        '"'
        + re.sub(r'["\\\b\f\n\r\t]|[^\x00-\x7f]', lambda m: json.dumps(m[0])[1:-1], text).replace("/", "\\/")
        + '"'
    )


def unquoted(text: str) -> str:
    value = _parsed(text) if text.startswith('"') and text.endswith('"') else None
    return value.encode(errors="replace").decode() if isinstance(value, str) else text


def number(text: str) -> str:
    """Python's Decimal chooses an exponent by the same rule as Java's BigDecimal."""
    return str(Decimal(text))
