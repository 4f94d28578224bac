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


class ClauseParser(Cursor):
    def _skip_statement(self, name: str, place: Place) -> OtherStatement:
        while not (self.at(";") or self.at_end):
            self.advance()
        return OtherStatement(name, place)

    def _parse_end(self, remedy: str) -> None:
        if self.at_end or self.accept(";"):
            return
        if self.spelling in ("CREATE", "USE", "SET", "BEGIN", "END", "INSERT"):
            remedy = "End the statement before this one with a semicolon."
        raise self.unexpected('";"', remedy)

    def _parse_if(self, *condition: str, remedy: str) -> bool:
        if found := self.accept("IF"):
            self.expect(*condition, remedy=remedy)
        return found

    def _parse_partitioning(self) -> ColumnList | None:
        place = self.place
        if not self.accept("PARTITIONED"):
            return None
        remedy = "Write PARTITIONED BY (column, ...)."
        self.expect("BY", remedy=remedy)
        return ColumnList(self._parse_column_names(remedy), place)

    def _parse_primary_key(self, remedy: str) -> ColumnList:
        place = self.place
        if self.accept("CONSTRAINT"):
            self._parse_identifier()
        self.expect("PRIMARY", "KEY", remedy=remedy)
        return ColumnList(self._parse_column_names(remedy), place)

    def _parse_column_names(self, remedy: str) -> tuple[str, ...]:
        self.expect("(", remedy=remedy)
        names = self._parse_list(self._parse_identifier)
        self.expect(")", remedy=remedy)
        return names

    def _parse_one_or_many(self, parse_item: Callable[[], _Item], remedy: str) -> tuple[_Item, ...]:
        if not self.accept("("):
            return (parse_item(),)
        items = self._parse_list(parse_item)
        self.expect(")", remedy=remedy)
        return items

    def _parse_options(self) -> tuple[Option, ...]:
        self.expect("(", remedy=_OPTIONS)
        options: dict[str, Option] = {}
        while not self.accept(")"):
            option = self._parse_option(_OPTIONS)
            first = options.setdefault(option.key, option)
            if first.value != option.value:
                cause = f"This option already has another value, at {first.place}."
                raise SyncError(cause, "Remove one of the two.", option.place)
            if not (self.accept(",") or self.at(")")):
                raise self.unexpected('"," or ")"', _OPTIONS)
        return tuple(options.values())

    def _parse_option(self, remedy: str) -> Option:
        place = self.place
        key = self._parse_string("the name of an option", remedy)
        self.expect("=", remedy=remedy)
        value = self._parse_string("a value", remedy)
        written = self.text[self.previous.start + 1 : self.previous.end - 1].replace("''", "'")
        return Option(key.strip().lower(), value, place, written if written != value else "")

    def _parse_expression(self, remedy: str) -> str:
        """Returns the expression's text without parsing it."""
        first = self.token
        closers: list[str] = []
        after_operand = False  # Where an operand is expected, FIRST, AFTER and COMMENT are column names.
        while not (self.at_end or self.spelling in (";", "/*+", "CREATE")):
            spelling = self.spelling
            if spelling in ("(", "["):
                closers.append(")" if spelling == "(" else "]")
            elif spelling in (")", "]"):
                if closers[-1:] != [spelling]:
                    break
                closers.pop()
            elif not closers and (
                spelling == "," or (after_operand and spelling in ("COMMENT", "FIRST", "AFTER"))
            ):
                break
            after_operand = self.advance().kind is not TokenKind.SYMBOL or spelling in (")", "]")
        if closers:
            raise self.unexpected(f'"{closers[-1]}"', "Close every bracket of the expression.")
        if self.token is first:
            raise self.unexpected("an expression", remedy)
        return self.text_since(first)

    def _parse_comment(self) -> str:
        if not self.accept("COMMENT"):
            return ""
        return self._parse_string("the comment", "Write COMMENT 'text'.")

    def _parse_string(self, what: str, remedy: str) -> str:
        if self.token.kind is not TokenKind.STRING:
            raise self.unexpected(f"{what} in single quotes", remedy)
        return self.advance().text

    def _parse_table_name(self) -> Name:
        return self._parse_name(
            3, "Write catalog.database.table, or with a schema, catalog.database.`schema.table`."
        )

    def _parse_name(self, most_parts: int, remedy: str) -> Name:
        place = self.place
        parts = self._parse_list(self._parse_identifier, ".")
        touching = self.token.kind is TokenKind.SYMBOL and self.token.start == self.previous.end
        if touching and self.spelling not in (";", "(", ")", ",", "/*+"):
            raise self.unexpected("the end of the name", _BACKTICKS)
        if len(parts) > most_parts:
            raise SyncError("This name has too many parts.", remedy, place)
        return Name(parts, place)

    def _parse_identifier(self) -> str:
        token = self.token
        if token.kind not in (TokenKind.WORD, TokenKind.QUOTED_NAME) or self.spelling in ("AS", "WITH"):
            raise self.unexpected("a name", _BACKTICKS)
        if not 0 < len(token.text) <= MAX_NAME_LENGTH:
            cause = f"A name must have 1 to {MAX_NAME_LENGTH} characters."
            raise SyncError(cause, "Check the name and its backticks.", self.place)
        if "${" in token.text or self.at("$", "{"):
            cause = "This ${...} placeholder is not filled in inside a name."
            raise SyncError(cause, "Write the name itself, or ${vars.name} in a script.", self.place)
        return self.advance().text

    def _parse_list(self, parse_item: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [parse_item()]
        while self.accept(separator):
            items.append(parse_item())
        return tuple(items)
