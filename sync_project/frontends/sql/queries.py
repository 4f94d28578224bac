"""Takes a query apart into plain SELECTs. A subquery in FROM and a name of WITH are views of that statement."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from sync_project.frontends.description import DefineView, InlineView, Name, Option
from sync_project.frontends.sql.clauses import ClauseParser
from sync_project.frontends.sql.parser import parse_hint
from sync_project.frontends.sql.tokens import Token
from sync_project.model.errors import Place, SyncError

if TYPE_CHECKING:
    from sync_project.query import TableReference

_MOST_SELECTS = 99  # The number of a subquery must fit in the place of its first keyword, with backticks.
_WITH = "Write WITH name [(column, ...)] AS (SELECT ...), ... and then the SELECT."
_BRACKET = "Close the bracket around the query."
_Views = Mapping[str, DefineView]


def branches_of(text: str, place: Place) -> list[DefineView]:
    """The parts of a UNION ALL, or else the one query."""
    branches = _QueryParser(text, place).parse_whole()
    meanings = [_meaning(branch) for branch in branches] if len(branches) > 1 else []
    for number, meaning in enumerate(meanings):
        if meaning in meanings[:number]:  # Equal INSERTs count as one, and the rows would not come twice.
            raise SyncError(
                "This part of the UNION ALL repeats an earlier one.", "Remove it.", branches[number].place
            )
    return branches


def _meaning(view: DefineView) -> list[object]:
    from sync_project.query import fingerprint_of

    tables = (_meaning(name.view) if isinstance(name, InlineView) else name.parts for name, _ in view.tables)
    return [fingerprint_of(view.select), *tables]


def only_branch(branches: list[DefineView]) -> DefineView:
    if len(branches) > 1:
        raise SyncError(
            "UNION ALL is not supported in a view or a subquery.",
            "Put it at the top of the INSERT, or write one INSERT for each part.",
            branches[1].place,
        )
    return branches[0]


def name_and_hints(table: "TableReference") -> tuple[Name, tuple[Option, ...]]:
    if len(table.parts) > 3:
        remedy = "Write catalog.database.table, or with a schema, catalog.database.`schema.table`."
        raise SyncError("This name has too many parts.", remedy, table.place)
    return Name(table.parts, table.place), parse_hint(*table.hint) if table.hint else ()


class _QueryParser(ClauseParser):
    def __init__(self, text: str, place: Place) -> None:
        super().__init__(text, place.file)
        self._start, self._selects = place, 0

    def _place_of(self, token: Token) -> Place:
        own, start = super()._place_of(token), self._start
        column = own.column + (start.column - 1 if own.line == 1 else 0)
        return Place(own.file, start.line + own.line - 1, column)

    def parse_whole(self) -> list[DefineView]:
        branches = self._parse_union({})
        self._parse_end("Only UNION ALL can follow a query in brackets.")
        return branches

    def _parse_union(self, views: _Views) -> list[DefineView]:
        more = self.accept("WITH")
        while more:
            name = self._parse_identifier()
            columns = self._parse_column_names(_WITH) if self.at("(") else ()
            self.expect("AS", remedy=_WITH)
            view = only_branch(self._parse_bracketed(views))
            views = {**views, name: replace(view, select=replace(view.select, names=columns))}
            more = self.accept(",")
        branches: list[DefineView] = []
        while not branches or self.accept("UNION", "ALL"):
            branches += self._parse_bracketed(views) if self.at("(") else [self._parse_select(views)]
        return branches

    def _parse_bracketed(self, views: _Views) -> list[DefineView]:
        self.expect("(", remedy=_WITH)
        branches = self._parse_union(views)
        self.expect(")", remedy=_BRACKET)
        return branches

    def _parse_select(self, views: _Views) -> DefineView:
        from sync_project.query import parse_unresolved

        place, start = self.place, self.token.start
        self._selects += 1
        if self._selects > _MOST_SELECTS:
            cause = f"The statement has more SELECTs than the limit of {_MOST_SELECTS}."
            raise SyncError(cause, "Split it into several.", place)
        parts, subqueries = [], dict[Place, DefineView]()
        for bracket, keyword, view in self._subqueries(views):
            # The rest is blanked, so that all that follows keeps its line and column.
            name = f"`{len(subqueries) + 1}`"
            before, after = (
                re.sub(r"[^\n]", " ", self.text[first:end])
                for first, end in ((bracket.start, keyword.start), (keyword.start, self.previous.end))
            )
            parts += [self.text[start : bracket.start], before, name, after[len(name) :]]
            subqueries[self._place_of(keyword)], start = view, self.previous.end
        select = parse_unresolved("".join([*parts, self.text[start : self.previous.end]]), place)
        assert select.source is not None  # Only the console allows a SELECT without FROM.
        tables = []
        for table, hints in map(name_and_hints, (select.source, *select.dimensions)):
            named = views.get(table.parts[0]) if len(table.parts) == 1 else None
            inline = subqueries.get(table.place, named)
            tables.append((InlineView(table.parts, table.place, inline) if inline else table, hints))
        return DefineView(Name((), place), select, tuple(tables), False, place)

    def _subqueries(self, views: _Views) -> Iterator[tuple[Token, Token, DefineView]]:
        """Steps to the end of a SELECT. Yields each subquery that stands for a table, and its first two tokens."""
        depth = 0
        while not (self.at_end or (not depth and (self.at(")") or self.at("UNION", "ALL")))):
            if self.accept("DISTINCT", "FROM"):
                continue
            before_table = not depth and self.spelling in ("FROM", "JOIN")
            depth += self.at("(") - self.at(")")
            self.advance()
            if before_table and (self.at("(", "SELECT") or self.at("(", "WITH")):
                bracket, keyword = self.advance(), self.token
                view = only_branch(self._parse_union(views))
                self.expect(")", remedy=_BRACKET)
                yield bracket, keyword, view
