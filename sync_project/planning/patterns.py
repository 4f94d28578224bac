"""Regular expressions in the name of a source, and in INCLUDING and EXCLUDING."""

import re
from collections.abc import Iterable, Sequence

from sync_project.frontends.description import Pattern
from sync_project.model.errors import Place, SyncError
from sync_project.planning.suggestions import did_you_mean

_PATTERN_CHARACTERS = re.compile(r"[.^$*+?{}\[\]\\|()]")
_LISTED_NAMES = 5
_REMEDY = "Write a regular expression in Python's syntax: .* stands for any text, and \\ escapes a character."


class NamePattern:
    """Matches whole names, and always the name that is spelt like it.

    An invalid expression may be a real name, so `fault` is raised only if no such name exists.
    """

    def __init__(self, text: str, place: Place, flags: int = 0, *, literal: bool = False) -> None:
        self.text = text
        self.is_pattern = not literal and bool(_PATTERN_CHARACTERS.search(text))
        self.fault: SyncError | None = None
        self._expression: re.Pattern[str] | None = None
        try:
            self._expression = compile_pattern(Pattern(text, place), flags) if self.is_pattern else None
        except SyncError as error:
            self.fault = error

    def matches(self, name: str) -> bool:
        return name == self.text or bool(self._expression and self._expression.fullmatch(name))

    def near(self, names: Iterable[str]) -> str:
        """Suggests the nearest names or, if none is near, lists a few that exist."""
        known = sorted(set(names))
        plain = re.sub(r"\[.*?\]|\{.*?\}|\\[dws]", "", self.text)
        if suggestion := did_you_mean(
            _PATTERN_CHARACTERS.sub("", plain) if self.is_pattern else self.text, known
        ):
            return suggestion
        listed = ", ".join(f"`{name}`" for name in known[:_LISTED_NAMES])
        more = f" and {len(known) - _LISTED_NAMES} more" if len(known) > _LISTED_NAMES else ""
        return f"There are {listed}{more}." if known and self.is_pattern else ""


class TableFilter:
    """A pattern matches whole names, and also the name that is spelled just like it."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self.patterns = tuple(patterns)
        self._names = {pattern.text for pattern in patterns}
        self._expressions = [compile_pattern(p) for p in patterns if not re.fullmatch(r"\w+", p.text)]

    def matches(self, name: str) -> bool:
        return name in self._names or any(expression.fullmatch(name) for expression in self._expressions)


def compile_pattern(pattern: Pattern, flags: int = 0) -> re.Pattern[str]:
    text = pattern.text
    # Each of these compiles, and then fails to match what its writer meant. In EXCLUDING that leaks a table.
    if not text or text != text.strip():
        cause, remedy = "The pattern is empty, or starts or ends with a space.", "Remove it, or the space."
    elif re.search(r"\[:\w+:\]|&&\[", text):
        cause, remedy = "POSIX classes and && do not work in a pattern.", "List the characters, as in [0-9]."
    elif re.fullmatch(r"[\w.*+]+(,\s*[\w.*+]+)+", text):
        cause = "The pattern looks like a list of tables."
        remedy = "Quote each on its own, as in 'a', 'b'. For a comma in a name, write [,]."
    else:
        try:
            return re.compile(text, re.DOTALL | flags)
        except re.error as error:
            cause, remedy = f"The pattern is not a valid regular expression: {error.msg}.", _REMEDY
        except (RecursionError, OverflowError):
            cause, remedy = "The pattern nests too deeply or repeats too often.", "Simplify it."
    raise SyncError(cause, remedy, pattern.place)
