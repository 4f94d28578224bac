"""Flink CDC's patterns of table ids. A dot parts the database from the table, and `\\.` is any character."""

import itertools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sync_project.frontends.description import Pattern, RouteRule
from sync_project.model.errors import SyncError
from sync_project.model.schema import TableName
from sync_project.planning.patterns import compile_pattern

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?<(?![=!])|.", re.DOTALL)
_TO_PYTHON = {"\\.": ".", ".": "\\.", "(?<": "(?P<"}
_LITERAL = re.compile(r"(?:[^.^$*+?{}\[\]\\|()]|\\[^\w.])+")
_REFERENCE = re.compile(r"\\(.)|\$(\d)|\$\{(\w+)\}")
_CHOICE = re.compile(r"(\([\w|-]+\)|\[(?:[0-9](?:-[0-9])?)+\])")
_MOST_LISTED = 32
_ANY = ("\\.*", "\\.+", "(\\.*)", "(\\.+)")
_FORM = "Write database.table, with commas between several. A dot parts the two, so any text is \\.* here."


def _split(text: str, separator: str) -> list[str]:
    parts = [""]
    for token in _TOKEN.findall(text):
        if token == separator:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _entries(pattern: Pattern) -> list[str]:
    if entries := list(filter(None, _split(pattern.text, ","))):
        return entries
    raise SyncError("The pattern is empty.", _FORM, pattern.place)


def _compiled(text: str, within: Pattern) -> re.Pattern[str]:
    python = "".join(_TO_PYTHON.get(token, token) for token in _TOKEN.findall(text))
    try:
        return compile_pattern(Pattern(python, within.place), re.IGNORECASE)
    except SyncError as error:
        raise SyncError(error.cause, _FORM, within.place) from None


def literal(text: str) -> str | None:
    """The one name that the text matches, if it is no pattern."""
    return re.sub(r"\\(.)", r"\1", text) if _LITERAL.fullmatch(text) else None


def listed_names(text: str) -> list[str]:
    """All that the text matches, if it only lists a few names, as `eu|us` and `shop_(a|b)[1-3]` do."""
    choices: list[Iterable[str]] = []
    for part in filter(None, _CHOICE.split(f"({text})" if re.fullmatch(r"[\w|-]+", text) else text)):
        if _CHOICE.fullmatch(part):
            digits = (digit for digit in "0123456789" if re.fullmatch(part, digit))
            choices.append(digits if part[0] == "[" else part[1:-1].split("|"))
        elif name := literal(part):
            choices.append([name])
        else:
            return []
    names = list(map("".join, itertools.islice(itertools.product(*choices), _MOST_LISTED + 1)))
    return names if len(names) <= _MOST_LISTED and all(names) else []


@dataclass(frozen=True)
class Selector:
    database: str
    table: str
    database_pattern: re.Pattern[str]
    table_pattern: re.Pattern[str]

    def __str__(self) -> str:
        return f"{self.database}.{self.table}"

    @property
    def takes_all(self) -> bool:
        return self.table in _ANY

    def matches(self, table: TableName) -> bool:
        return bool(
            self.database_pattern.fullmatch(table.namespace) and self.table_pattern.fullmatch(table.name)
        )


class Selection:
    """The value of `tables`, of `tables.exclude` or of a transform's `source-table`."""

    def __init__(self, pattern: Pattern) -> None:
        self.place = pattern.place
        self.selectors: list[Selector] = []
        for entry in _entries(pattern):
            parts = _split(entry, ".")
            if len(parts) != 2 or not all(parts):
                raise SyncError(
                    f"`{entry}` is not a database and a table with one dot between.", _FORM, self.place
                )
            database, table = parts
            self.selectors.append(
                Selector(database, table, _compiled(database, pattern), _compiled(table, pattern))
            )

    def matches(self, table: TableName) -> bool:
        return any(selector.matches(table) for selector in self.selectors)

    @property
    def has_one_database(self) -> bool:
        names = {literal(selector.database.lower()) for selector in self.selectors}
        return len(names) == 1 and None not in names


class Router:
    """A route rule. Unlike a selection, its pattern is matched with the whole id, so a group may span the dot."""

    def __init__(self, rule: RouteRule) -> None:
        self.rule = rule
        self._entries = _entries(rule.tables)
        for entry in self._entries:
            parts = _split(entry, ".")
            if any(not part or part[0] in "*+?" for part in parts) or (len(parts) == 1 and literal(entry)):
                raise SyncError(f"`{entry}` can match no table.", _FORM, rule.tables.place)
        self._pattern = _compiled("|".join(self._entries), rule.tables)
        text, place = rule.target.text, rule.target.place
        parts = (text.replace(rule.symbol, "\0") if rule.symbol else text).split(".")
        if len(parts) > 2 or not all(parts):
            raise SyncError(
                "This is no table id of the sink.", "Write schema.table or database.table.", place
            )
        self._namespace, self._name = ["", *parts][-2:]
        references = [found[2] or found[3] for found in _REFERENCE.finditer(text) if not found[1]]
        self._groups = {self._group_number(reference) for reference in references}
        if rule.symbol and (references or rule.symbol not in text):
            cause = "With 'replace-symbol', 'sink-table' must hold that symbol, and no group such as $1."
            raise SyncError(cause, "Use either the symbol or groups.", place)
        if "<>" in self._namespace + self._name:
            raise SyncError("Nothing replaces the <> in this name.", "Add `replace-symbol: <>`.", place)

    def _group_number(self, reference: str) -> int:
        number = int(reference) if reference.isdecimal() else self._pattern.groupindex.get(reference, -1)
        if not 0 <= number <= self._pattern.groups:
            cause = f"'source-table' has no group {reference}."
            raise SyncError(cause, "Put brackets around the part to keep.", self.rule.target.place)
        return number

    @property
    def fixed_namespace(self) -> str | None:
        """None if it depends on the table, and empty if the rule gives none."""
        varies = "\0" in self._namespace or _REFERENCE.search(self._namespace)
        return None if varies or (self._groups and not self._namespace) else self._namespace

    def target_of(self, table: TableName) -> TableName | None:
        """The namespace is empty if the rule gives none."""
        match = self._pattern.fullmatch(str(table))
        if match is None:
            return None

        def filled(part: str) -> str:
            part = _REFERENCE.sub(lambda f: f[1] or match[self._group_number(f[2] or f[3])] or "", part)
            return part.replace("\0", table.name)

        namespace, name = filled(self._namespace), filled(self._name)
        if self._groups and not namespace and "." in name:
            namespace, _, name = name.partition(".")
        return TableName(namespace, name)

    def covers(self, selector: Selector) -> bool:
        """Whether it is plain that all the selector's tables match."""
        database, table = literal(selector.database), literal(selector.table)
        if database and table:
            return self.target_of(TableName(database, table)) is not None
        for entry in self._entries:
            parts = [_ungrouped(part) for part in _split(entry, ".")]
            wanted = (_ungrouped(selector.database), _ungrouped(selector.table))
            if entry in _ANY or (
                len(parts) == 2 and all(p in _ANY or p == w for p, w in zip(parts, wanted, strict=True))
            ):
                return True
        return False

    def forgotten(self) -> list[list[str]]:
        """For each entry, the parts of its pattern without what the target's name keeps of them."""
        if self.rule.symbol:
            return [_split(entry, ".")[:-1] or [entry] for entry in self._entries]
        rest, number, kept_from, depth = "", 0, 0, 0
        tokens = _TOKEN.findall(",".join(self._entries))
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
            if token in ("(", "(?<"):
                depth += 1
                captures = token != "(" or following != "?"
                number += captures
                if captures and number in self._groups and not kept_from:
                    kept_from, rest = depth, rest + "_"
            rest += "" if kept_from else token
            if token == ")":
                kept_from, depth = 0 if depth == kept_from else kept_from, depth - 1
        return [] if 0 in self._groups else [_split(entry, ".") for entry in _split(rest, ",")]


def _ungrouped(text: str) -> str:
    """Brackets matter only around alternatives or before a quantifier."""
    return (text if re.search(r"\||\)[*+?{]", text) else re.sub(r"(?<!\\)[()]", "", text)).lower()


def can_merge(routers: Collection[Router], *, one_database: bool) -> bool:
    """Whether rules with one `sink-table` could give two tables one name, whatever tables there are today."""
    forgotten = set()
    for router in routers:
        for parts in router.forgotten():
            starts_with_database = len(parts) == 2 or bool(router.rule.symbol)
            varying = parts[1:] if one_database and starts_with_database else parts
            forgotten.add(tuple(part.lower().strip("^$") for part in varying))
    return len(forgotten) > 1 or any(literal(part) is None for parts in forgotten for part in parts)
