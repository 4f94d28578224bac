"""The rules of the grammar that several statements share."""

from collections.abc import Callable
from typing import TypeVar

from sync_project.frontends.description import ColumnList, Name, Option
from sync_project.frontends.sql.cursor import Cursor
from sync_project.frontends.sql.statements import OtherStatement
from sync_project.frontends.sql.tokens import TokenKind
from sync_project.model.errors import Place, SyncError

MAX_NAME_LENGTH = 256

_Item = TypeVar("_Item")

_OPTIONS = "Write options as ('key' = 'value', ...), with every key and value in single quotes."
_BACKTICKS = "Put a name in backticks if it holds anything but letters, digits and underscores."


class ClauseParser:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    def _skip_statement(self, name: str, place: Place) -> OtherStatement:
        while not (self._cursor.at(";") or self._cursor.at_end):
            self._cursor.advance()
        return OtherStatement(name, place)

    def _parse_end(self, remedy: str) -> None:
        cursor = self._cursor
        if cursor.at_end or cursor.accept(";"):
            return
        if cursor.spelling in ("CREATE", "USE", "SET", "BEGIN", "END", "INSERT"):
            remedy = "End the statement before this one with a semicolon."
        raise cursor.unexpected('";"', remedy)

    def _parse_if_not_exists(self, remedy: str) -> bool:
        found = self._cursor.accept("IF")
        if found:
            self._cursor.expect("NOT", "EXISTS", remedy=remedy)
        return found

    def _parse_if_exists(self, remedy: str) -> bool:
        found = self._cursor.accept("IF")
        if found:
            self._cursor.expect("EXISTS", remedy=remedy)
        return found

    def _parse_partitioning(self) -> ColumnList | None:
        cursor, place = self._cursor, self._cursor.place
        if not cursor.accept("PARTITIONED"):
            return None
        remedy = "Write PARTITIONED BY (column, ...)."
        cursor.expect("BY", "(", remedy=remedy)
        names = self._parse_list(self._parse_identifier)
        cursor.expect(")", remedy=remedy)
        return ColumnList(names, place)

    def _parse_primary_key(self, remedy: str) -> ColumnList:
        cursor, place = self._cursor, self._cursor.place
        if cursor.accept("CONSTRAINT"):
            self._parse_identifier()
        cursor.expect("PRIMARY", "KEY", "(", remedy=remedy)
        names = self._parse_list(self._parse_identifier)
        cursor.expect(")", remedy=remedy)
        return ColumnList(names, place)

    def _parse_one_or_many(self, parse_item: Callable[[], _Item], remedy: str) -> tuple[_Item, ...]:
        if not self._cursor.accept("("):
            return (parse_item(),)
        items = self._parse_list(parse_item)
        self._cursor.expect(")", remedy=remedy)
        return items

    def _parse_options(self) -> tuple[Option, ...]:
        cursor = self._cursor
        cursor.expect("(", remedy=_OPTIONS)
        options: dict[str, Option] = {}
        while not cursor.accept(")"):
            option = self._parse_option(_OPTIONS)
            first = options.setdefault(option.key, option)
            if first.value != option.value:
                cause = f"This option already has another value, at {first.place}."
                raise SyncError(cause, "Remove one of the two.", option.place)
            if not (cursor.accept(",") or cursor.at(")")):
                raise cursor.unexpected('"," or ")"', _OPTIONS)
        return tuple(options.values())

    def _parse_option(self, remedy: str) -> Option:
        place = self._cursor.place
        key = self._parse_string("the name of an option", remedy)
        self._cursor.expect("=", remedy=remedy)
        return Option(key.strip().lower(), self._parse_string("a value", remedy), place)

    def _parse_comment(self) -> str:
        if not self._cursor.accept("COMMENT"):
            return ""
        return self._parse_string("the comment", "Write COMMENT 'text'.")

    def _parse_string(self, what: str, remedy: str) -> str:
        if self._cursor.token.kind is not TokenKind.STRING:
            raise self._cursor.unexpected(f"{what} in single quotes", remedy)
        return self._cursor.advance().text

    def _parse_table_name(self) -> Name:
        return self._parse_name(
            3, "Write catalog.database.table, or with a schema, catalog.database.`schema.table`."
        )

    def _parse_name(self, most_parts: int, remedy: str) -> Name:
        cursor, place = self._cursor, self._cursor.place
        parts = self._parse_list(self._parse_identifier, ".")
        touching = cursor.token.kind is TokenKind.SYMBOL and cursor.token.start == cursor.previous.end
        if touching and cursor.spelling not in (";", "(", ")", ",", "/*+"):
            raise cursor.unexpected("the end of the name", _BACKTICKS)
        if len(parts) > most_parts:
            raise SyncError("This name has too many parts.", remedy, place)
        return Name(parts, place)

    def _parse_identifier(self) -> str:
        cursor, token = self._cursor, self._cursor.token
        if token.kind not in (TokenKind.WORD, TokenKind.QUOTED_NAME) or cursor.spelling in ("AS", "WITH"):
            raise cursor.unexpected("a name", _BACKTICKS)
        if not 0 < len(token.text) <= MAX_NAME_LENGTH:
            cause = f"A name must have 1 to {MAX_NAME_LENGTH} characters."
            raise SyncError(cause, "Check the name and its backticks.", cursor.place)
        if "${" in token.text or cursor.at("$", "{"):
            cause = "A ${...} placeholder is not filled in inside a name."
            raise SyncError(cause, "Write the name itself.", cursor.place)
        return cursor.advance().text

    def _parse_list(self, parse_item: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [parse_item()]
        while self._cursor.accept(separator):
            items.append(parse_item())
        return tuple(items)
