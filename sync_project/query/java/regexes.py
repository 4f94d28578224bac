"""Flink's functions of regular expressions. A pattern that Java refuses matches nothing."""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

from sync_project.query.java.regex_syntax import LINE_ENDS, InvalidPatternError, Translation

_MOST_SECONDS = 10
_LARGEST_COUNT = 10_000
_SIMILAR_SETS = {
    "ALPHA": "A-Za-z", "UPPER": "A-Z", "LOWER": "a-z", "DIGIT": "0-9", "ALNUM": "A-Za-z0-9", "SPACE": " ",
    "WHITESPACE": r"\s",
}  # fmt: skip


@lru_cache(256)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        translated = Translation(pattern).for_regex
        # The package unrolls a least count, so a huge one would use up the memory.
        if any(int(count) > _LARGEST_COUNT for count in re.findall(r"(?<!\\)\{(\d+)", translated)):
            raise ValueError(f"it repeats something over {_LARGEST_COUNT:,} times")
        return regex.compile(translated, regex.VERSION1)
    except InvalidPatternError as error:
        raise InvalidPatternError(f"the regular expression {pattern!r:.80} is invalid: {error}") from None
    except (ValueError, regex.error, RecursionError) as error:
        raise ValueError(f"the regular expression {pattern!r:.80} is not supported: {error}") from None


def _is_valid(pattern: str) -> bool:
    try:
        compiled(pattern)
    except InvalidPatternError:
        return False
    return True


def _matches(text: str, pattern: str) -> Iterator[regex.Match[str]]:
    """After an empty match Java moves on by one character, where Python tries a longer match."""
    search, at = compiled(pattern).search, 0
    try:
        while at <= len(text) and (found := search(text, at, timeout=_MOST_SECONDS)):
            yield found
            at = found.end() + (not found[0])
    except TimeoutError:
        raise ValueError(
            f"the regular expression {pattern!r:.80} takes over {_MOST_SECONDS} seconds"
        ) from None


def contains(text: str, pattern: str) -> bool:
    return bool(pattern) and _is_valid(pattern) and any(_matches(text, pattern))


def extract(text: str, pattern: str, group: int) -> str | None:
    if not _is_valid(pattern) or not 0 <= group <= compiled(pattern).groups:
        return None
    return next((found[group] for found in _matches(text, pattern)), None)


def extract_all(text: str, pattern: str, group: int) -> list[str] | None:
    if not _is_valid(pattern) or not 0 <= group <= compiled(pattern).groups:
        return None
    return [found[group] for found in _matches(text, pattern)]


def position(text: str, pattern: str) -> int | None:
    if not _is_valid(pattern):
        return None
    starts = (len(text[: found.start()].encode("utf-16-le")) // 2 + 1 for found in _matches(text, pattern))
    return next(starts, 0)


def _between(text: str, matches: list[regex.Match[str]]) -> list[str]:
    starts, ends = (
        [0, *(found.end() for found in matches)],
        [*(found.start() for found in matches), len(text)],
    )
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def replace(text: str, pattern: str, replacement: str) -> str | None:
    """Flink takes the replacement literally."""
    return replacement.join(_between(text, list(_matches(text, pattern)))) if _is_valid(pattern) else None


def pairs(text: str, between_pairs: str, within_pair: str) -> list[str | None]:
    """Returns the keys and the values of STR_TO_MAP, in turn."""
    pieces = _between(text, [found for found in _matches(text, between_pairs) if found.end()])
    while pieces and not pieces[-1]:
        pieces.pop()
    entries: dict[str, str | None] = {}
    for piece in pieces:
        key, *value = _between(piece, [found for found in _matches(piece, within_pair) if found.end()][:1])
        entries[key] = value[0] if value else None
    return [item for entry in entries.items() for item in entry]


@lru_cache(256)
def _from_sql(pattern: str, escape: str, similar: bool) -> str:
    """As in Flink, _ matches no line break."""

    def translated(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] == escape:
            if len(piece) == 1 or piece[1] not in escape + ("_%[]()|^-+*?{}" if similar else "_%"):
                raise ValueError(f"{piece} is no escape in the pattern {pattern!r:.80}")
            return f"\\Q{piece[1]}\\E"
        if len(piece) > 1:
            return re.sub(r"\[:(\w+):\]", lambda name: _SIMILAR_SETS.get(name[1].upper(), name[0]), piece)
        if piece in "%_":
            return "(?s:.*)" if piece == "%" else f"[^{LINE_ENDS}]"
        return piece if similar and piece not in "\\$" else f"\\Q{piece}\\E"

    escaped, sets = (
        f"{re.escape(escape)}.?|" if escape else "",
        r"\[(?:\[:\w+:\]|[^\]])+\]|" if similar else "",
    )
    return rf"\A(?:{re.sub(f'(?s){escaped}{sets}.', translated, pattern)})\z"


def like(text: str, pattern: str, escape: str, similar: bool) -> bool:
    return any(_matches(text, _from_sql(pattern, escape, similar)))
