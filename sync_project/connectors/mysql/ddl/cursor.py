"""A reading position in a statement, with the small rules that every grammar here shares."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.ddl.tokens import Token, TokenKind, tokenize
from sync_project.model.schema import TableName

_T = TypeVar("_T")
_END = Token(TokenKind.END, "")


@lru_cache(maxsize=1024)
def _by_first_key(phrases: tuple[str, ...]) -> dict[str, list[tuple[str, list[str]]]]:
    found: dict[str, list[tuple[str, list[str]]]] = {}
    for phrase in phrases:
        first, *rest = phrase.split()
        found.setdefault(first, []).append((phrase, rest))
    return found


class Cursor:
    """A phrase is keywords and symbols with spaces between. `depth` counts the open brackets."""

    def __init__(self, text: str, database: str, dialect: Dialect) -> None:
        self.database = database
        self.dialect = dialect
        self.depth = 0
        self._tokens = tokenize(text, dialect)
        self._ahead: deque[Token] = deque()

    def peek(self, offset: int = 0) -> Token:
        while len(self._ahead) <= offset:
            self._ahead.append(next(self._tokens, _END))
        return self._ahead[offset]

    def take(self) -> Token:
        token = self.peek()
        if token.kind in (TokenKind.END, TokenKind.BROKEN):
            raise NotUnderstoodError
        self.depth += (token.key == "(") - (token.key == ")")
        return self._ahead.popleft()

    def at(self, *phrases: str) -> str:
        """The first of the phrases that comes next, or an empty string."""
        for phrase, rest in _by_first_key(phrases).get(self.peek().key, ()):
            if not rest or all(self.peek(offset).key == key for offset, key in enumerate(rest, 1)):
                return phrase
        return ""

    def accept(self, *phrases: str) -> str:
        phrase = self.at(*phrases)
        for _ in phrase.split():
            self.take()
        return phrase

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise NotUnderstoodError

    def at_end(self) -> bool:
        return self.peek().kind is TokenKind.END or self.peek().key == ";"

    def expect_end(self) -> None:
        while self.accept(";"):
            pass
        if not self.at_end():
            raise NotUnderstoodError

    def _text_of(self, *kinds: TokenKind) -> str:
        if self.peek().kind not in kinds:
            raise NotUnderstoodError
        return self.take().text

    def name(self) -> str:
        return self._text_of(TokenKind.WORD, TokenKind.NAME)

    def setting(self) -> str:
        """The name of an engine, a character set or the like, which may be written as a string."""
        return self._text_of(TokenKind.WORD, TokenKind.NAME, TokenKind.STRING).lower()

    def string(self) -> str:
        return self._text_of(TokenKind.STRING)

    def integer(self) -> int:
        digits = self._text_of(TokenKind.NUMBER)
        if not digits.isdigit() or len(digits) > 20:
            raise NotUnderstoodError
        return int(digits)

    def table(self, database: str | None = None) -> TableName:
        self.accept(".")
        first = self.name()
        if self.accept("."):
            return self.dialect.table(first, self.name())
        return self.dialect.table(self.database if database is None else database, first)

    def listed(self, read: Callable[[], _T]) -> tuple[_T, ...]:
        """Reads one or more items with commas between them."""
        items = [read()]
        while self.accept(","):
            items.append(read())
        return tuple(items)

    def bracketed(self, read: Callable[[], _T]) -> tuple[_T, ...]:
        self.expect("(")
        items = self.listed(read)
        self.expect(")")
        return items

    def group(self) -> list[Token]:
        """All that is inside the brackets that open next."""
        self.expect("(")
        depth, tokens = self.depth, []
        while self.depth >= depth:
            tokens.append(self.take())
        return tokens[:-1]

    def skip(self) -> None:
        """Pass one token, or one pair of brackets."""
        if self.at("("):
            self.group()
        else:
            self.take()

    def at_item_end(self) -> bool:
        return self.at_end() or self.peek().key in (",", ")")

    def skip_item(self, depth: int) -> None:
        """Go to the end of the current item in the list at that depth."""
        while self.depth > depth or not self.at_item_end():
            self.take()

    def skip_wait(self) -> None:
        if self.at("WAIT") and self.peek(1).kind is TokenKind.NUMBER:
            self.take()
            self.take()
        self.accept("NOWAIT")
