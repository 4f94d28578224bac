"""Walks over tokens, and builds syntax errors.

A missing quote can shift a password into any token, so no error here repeats the script's own text.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import takewhile

from sync_project.frontends.sql.tokens import CURLY_QUOTES, FAULTS, VARIABLE, Token, TokenKind, tokenize
from sync_project.model.errors import Place, SyncError

Variables = Callable[[str, Place], str]

_SAFE_TO_REPEAT = frozenset(
    {"(", ")", ",", ";", ".", "=", "*/", "ADD", "AS", "BEGIN", "COMMENT", "CREATE", "DATABASE", "END"}
    | {"EXCLUDING", "INCLUDING", "INSERT", "PARTITIONED", "SELECT", "SET", "TABLE", "TABLES", "USE", "WITH"}
)
_DESCRIPTIONS = {
    TokenKind.WORD: "another word",
    TokenKind.QUOTED_NAME: "a name in backticks",
    TokenKind.STRING: "text in quotes",
    TokenKind.SYMBOL: "another character",
    TokenKind.END: "the end of the script",
}


class Cursor:
    def __init__(self, text: str, file: str, variables: Variables | None = None) -> None:
        self.text = text
        self._file = file
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._filled: list[Token] = []
        self._tokens = [self._fill_in(token, variables) if variables else token for token in tokenize(text)]
        self._spellings = [
            token.text.upper() if token.kind in (TokenKind.WORD, TokenKind.SYMBOL) else ""
            for token in self._tokens
        ]
        self._index = 0

    @property
    def token(self) -> Token:
        return self._tokens[self._index]

    @property
    def previous(self) -> Token:
        return self._tokens[max(self._index - 1, 0)]

    @property
    def spelling(self) -> str:
        """The next keyword or symbol in upper case, and empty for any other token."""
        return self._spellings[self._index]

    @property
    def place(self) -> Place:
        return self._place_of(self.token)

    @property
    def at_end(self) -> bool:
        return self.token.kind is TokenKind.END

    def at(self, *spellings: str) -> bool:
        return tuple(self._spellings[self._index : self._index + len(spellings)]) == spellings

    def comes_in_statement(self, spelling: str) -> bool:
        ahead = (self._spellings[index] for index in range(self._index, len(self._spellings)))
        return spelling in takewhile(lambda each: each != ";", ahead)

    def accept(self, *spellings: str) -> bool:
        """Steps over the keywords and symbols if they all come next."""
        found = self.at(*spellings)
        if found:
            self._index += len(spellings)
        return found

    def expect(self, *spellings: str, remedy: str) -> None:
        for spelling in spellings:
            if not self.accept(spelling):
                raise self.unexpected(_quoted(spelling), remedy)

    def advance(self) -> Token:
        token = self.token
        if token.kind in (TokenKind.FAULT, TokenKind.END):
            raise self.unexpected("more", "Finish the statement.")
        self._index += 1
        return token

    def text_since(self, first: Token) -> str:
        """The script from this token to the last that was read, with the values of its variables quoted."""
        parts, start, end = [], first.start, self.previous.end
        for token in self._filled:
            if start <= token.start < end:
                quote = "'" if token.kind is TokenKind.STRING else "`"
                parts += [self.text[start : token.start], quote, token.text.replace(quote, quote * 2), quote]
                start = token.end
        return "".join([*parts, self.text[start:end]])

    def unexpected(self, expected: str, remedy: str) -> SyncError:
        if self._follows_runaway_string():
            curly = any(quote in self.previous.text for quote in CURLY_QUOTES)
            cause, remedy = FAULTS["open_string"]
            if curly:
                remedy = f"A typographic (curly) quote does not close it. {remedy}"
            return SyncError(cause, remedy, self._place_of(self.previous))
        if self.token.kind is TokenKind.FAULT:
            return SyncError(*FAULTS[self.token.text], self.place)
        if self.at("/*+"):
            found = "a hint"
        elif self.spelling in _SAFE_TO_REPEAT:
            found = _quoted(self.spelling)
        else:
            found = _DESCRIPTIONS[self.token.kind]
        return SyncError(f"Expected {expected}, but found {found}.", remedy, self.place)

    def _fill_in(self, token: Token, variables: Variables) -> Token:
        """A value stays inside its token, so it can never become a keyword or end a quote."""
        text, count = VARIABLE.subn(lambda found: variables(found[1], self._place_of(token)), token.text)
        if not count:
            return token
        kind = TokenKind.QUOTED_NAME if token.kind is TokenKind.WORD else token.kind
        self._filled.append(token._replace(kind=kind, text=text))
        return self._filled[-1]

    def _follows_runaway_string(self) -> bool:
        """Whether the last string seems to have been ended by the opening quote of the next one."""
        string, token = self.previous, self.token
        if string.kind is not TokenKind.STRING or self._index == 0:
            return False
        touching = string.end == token.start and token.kind is not TokenKind.END
        runs_on = token.kind is TokenKind.WORD or token.text == "open_string" or "\n" in string.text
        return (touching and runs_on) or string.text.rstrip().endswith(("=", ",", "("))

    def _place_of(self, token: Token) -> Place:
        line = bisect_right(self._line_starts, token.start)
        return Place(self._file, line, token.start - self._line_starts[line - 1] + 1)


def _quoted(spelling: str) -> str:
    return spelling if spelling.isalpha() else f'"{spelling}"'
