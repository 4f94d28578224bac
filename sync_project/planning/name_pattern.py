"""One part of a source's name, which may be a regular expression."""

import re
from collections.abc import Iterable

from sync_project.frontends.description import Pattern
from sync_project.model.errors import Place, SyncError
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.table_filter import compile_pattern

_PATTERN_CHARACTERS = re.compile(r"[.^$*+?{}\[\]\\|()]")
_LISTED_NAMES = 5


class NamePattern:
    """Matches whole names, and always the name that is spelt like it.

    A broken expression may be a real name, so its `fault` counts only once that is known not to exist.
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
        """A remedy that offers the nearest names or, if none is near, some of those that there are."""
        known = sorted(set(names))
        plain = re.sub(r"\[.*?\]|\{.*?\}|\\[dws]", "", self.text)
        if suggestion := did_you_mean(
            _PATTERN_CHARACTERS.sub("", plain) if self.is_pattern else self.text, known
        ):
            return suggestion
        listed = ", ".join(f"`{name}`" for name in known[:_LISTED_NAMES])
        more = f" and {len(known) - _LISTED_NAMES} more" if len(known) > _LISTED_NAMES else ""
        return f"There are {listed}{more}." if known and self.is_pattern else ""
