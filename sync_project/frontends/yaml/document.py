"""Reads YAML into blocks of text that know their places. No value is converted, so 0123 and `no` stay as typed."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import yaml

from sync_project.frontends.description import Option, Pattern
from sync_project.frontends.sql.cursor import Variables
from sync_project.frontends.sql.tokens import VARIABLE
from sync_project.model.errors import Place, SyncError

MAX_DEPTH = 16
MAX_ITEMS = 1000
MAX_ALIASES = 100

_QUOTE = "Put a value in single quotes if it starts with punctuation, or holds ': ' or ' #'."
_SQL_TOKEN = re.compile(rf"'(?:[^']|'')*'|`(?:[^`]|``)*`|(?:{VARIABLE.pattern}|[\w$])+")


@dataclass(frozen=True)
class Entry:
    """A value, with its key in lower case. `place` is the key's."""

    key: str
    place: Place
    node: Any
    variables: Variables

    @property
    def is_empty(self) -> bool:
        return not self.node.value

    @property
    def value_place(self) -> Place:
        place, style = _place(self.place.file, self.node.start_mark), getattr(self.node, "style", "")
        if style in ("|", ">"):
            return Place(place.file, place.line + 1, 1)
        return Place(place.file, place.line, place.column + bool(style))

    def option(self) -> Option:
        return Option(self.key, self._filled(self._scalar()), self.place)

    def text(self) -> str:
        return self._filled(self._public()).strip()

    def word(self) -> str:
        return self.text().lower().replace("-", "_")

    def pattern(self) -> Pattern:
        """A list means the same as its items with commas between."""
        is_list = isinstance(self.node, yaml.SequenceNode)
        return Pattern(
            ",".join(item.text() for item in self.items()) if is_list else self.text(), self.value_place
        )

    def names(self) -> list[str]:
        return [name.strip() for name in self.pattern().text.split(",") if name.strip()]

    def expression(self) -> tuple[str, Place]:
        """As in a script, a variable's value stays inside its string or name."""

        def filled(token: re.Match[str]) -> str:
            if not VARIABLE.search(token[0]):
                return token[0]
            quote = "'" if token[0][0] == "'" else "`"
            text = self._filled(token[0], quote)
            return text if token[0][0] == quote else f"`{text}`"

        return _SQL_TOKEN.sub(filled, self._public()), self.value_place

    def items(self) -> list["Entry"]:
        if self.is_empty:
            return []
        if not isinstance(self.node, yaml.SequenceNode):
            raise SyncError(f"'{self.key}' must be a list.", "Start each item with a hyphen.", self.place)
        if len(self.node.value) > MAX_ITEMS:
            cause = f"The list is longer than the limit of {MAX_ITEMS:,} items."
            raise SyncError(cause, "Cover several tables with one pattern.", self.place)
        file = self.place.file
        return [
            Entry(self.key, _place(file, node.start_mark), node, self.variables) for node in self.node.value
        ]

    def block(self) -> "Block":
        if not (self.is_empty or isinstance(self.node, yaml.MappingNode)):
            remedy = "Write `key: value` on each line, with a space after the colon."
            raise SyncError(f"Expected the keys of '{self.key}' here.", remedy, self.value_place)
        entries: dict[str, Entry] = {}
        for key, node in self.node.value or ():
            place = _place(self.place.file, key.start_mark)
            if not isinstance(key, yaml.ScalarNode):
                raise SyncError("A key must be plain text.", _QUOTE, place)
            entry = Entry(key.value.strip().lower(), place, node, self.variables)
            if (first := entries.setdefault(entry.key, entry)) is not entry:
                raise SyncError(
                    f"This key is already given at {first.place}.", "Remove one of the two.", place
                )
        return Block(self.key, self.place, entries)

    def _scalar(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            remedy = f"Check the indentation, and write a key with its dots on one line. {_QUOTE}"
            raise SyncError("This key takes one value, not a list or a block.", remedy, self.place)
        return str(self.node.value)

    def _public(self) -> str:
        if re.search(r"(?i)\$\{\s*secret", text := self._scalar()):
            cause = f"'{self.key}' cannot come from a secret, because its value is shown in plans."
            raise SyncError(cause, "Write the value itself, or use ${vars.name}.", self.place)
        return text

    def _filled(self, text: str, quote: str = "") -> str:
        return VARIABLE.sub(
            lambda found: self.variables(found[1], self.place).replace(quote, quote * 2), text
        )


@dataclass(frozen=True)
class Block:
    """Entries are taken out as they are read."""

    name: str
    place: Place
    entries: dict[str, Entry]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries.values())

    def take(self, key: str) -> Entry | None:
        """A key with no value counts as absent."""
        entry = self.entries.pop(key, None)
        return None if entry is None or entry.is_empty else entry

    def require(self, key: str) -> Entry:
        if entry := self.take(key):
            return entry
        raise SyncError(
            f"The {self.name} has no '{key}'.", "Add it, or check its spelling and indentation.", self.place
        )

    def allow(self, keys: Collection[str]) -> "Block":
        for entry in self:
            if entry.key not in keys:
                # A slip can put a password into a key.
                name = f"The key '{entry.key}'" if re.fullmatch(r"[a-z_.-]{1,60}", entry.key) else "This key"
                near = get_close_matches(entry.key[:100], keys, n=1)
                remedy = (
                    f"Did you mean '{near[0]}'?"
                    if near
                    else f"Check its indentation, or use one of: {', '.join(keys)}."
                )
                raise SyncError(f"{name} is not known in a {self.name}.", remedy, entry.place)
        return self


def read_document(content: bytes, file: str, variables: Variables) -> Block:
    start = Place(file, 1, 1)
    try:
        _check_events(content, file)
        node = yaml.compose(content, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content, file) from None
    except yaml.reader.ReaderError as error:
        before = content[: error.position]
        place = Place(file, before.count(b"\n") + 1, len(before.rpartition(b"\n")[2]) + 1)
        cause = "The file holds a control character, or is in a Windows code page."
        raise SyncError(cause, "Save it as UTF-8.", place) from None
    if node is None:
        raise SyncError("The pipeline is empty.", "Give it a source and a sink.", start)
    return Entry("pipeline file", start, node, variables).block()


def _check_events(content: bytes, file: str) -> None:
    """The composer would take a password such as !abc or &abc for an empty value, and has no limit on depth."""
    depth = aliases = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        place = _place(file, event.start_mark)
        if depth > MAX_DEPTH or aliases > MAX_ALIASES:
            cause = f"The file is past the limit of {MAX_DEPTH} levels or {MAX_ALIASES} aliases."
            raise SyncError(cause, "Simplify it.", place)
        if getattr(event, "tag", None) or (
            isinstance(event, yaml.ScalarEvent) and event.anchor and not event.value
        ):
            raise SyncError("YAML reads this value as a tag or an anchor.", _QUOTE, place)


def _syntax_error(error: Any, content: bytes, file: str) -> SyncError:
    """libyaml's messages quote nothing from the file."""
    place, context = _place(file, error.problem_mark), error.context or ""
    line = b"".join(content.splitlines()[place.line - 1 : place.line])
    if "expected ':'" in error.problem:
        place, remedy = _place(file, error.context_mark), "Write `key: value`, with a space after the colon."
    elif re.match(rb" *\t", line):
        return SyncError(
            "This line is indented with a tab, which YAML does not allow.", "Indent with spaces.", place
        )
    elif any("\xa0".encode() in each for each in content.splitlines()[max(place.line - 2, 0) : place.line]):
        remedy = "This line or the one above has a no-break space. Type plain spaces."
    elif "alias" in context + error.problem:
        remedy = f"Start a projection with \\* in place of *. {_QUOTE}"
    elif "escape" in error.problem:
        remedy = "Use single quotes, in which a backslash is an ordinary character."
    elif "single document" in context:
        remedy = "Give each pipeline its own file."
    else:
        remedy = f"Check the indentation, and that a space follows each key's colon. {_QUOTE}"
    return SyncError(f"This is not valid YAML: {error.problem.removeprefix('but ')}.", remedy, place)


def _place(file: str, mark: Any) -> Place:
    return Place(file, mark.line + 1, mark.column + 1)
