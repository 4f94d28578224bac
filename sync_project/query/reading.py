"""A cursor over sqlglot's tokens that knows places, and turns sqlglot's operator trees into nodes.

This is the only module that imports sqlglot. It uses private members of the parser, which a test lists.
"""

import bisect
import itertools
import re
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from sync_project.model.errors import Place, SyncError
from sync_project.query.syntax import Node

T = TypeVar("T")
MAX_QUERY_SIZE = 100_000
SEE_DOCS = "See docs/expressions.md for what a query may hold."
STRING, HEX_STRING, NUMBER = TokenType.STRING, TokenType.HEX_STRING, TokenType.NUMBER
_QUOTED = {STRING, HEX_STRING, TokenType.IDENTIFIER}
# Invisible characters count as spaces, except inside quotes.
_INVISIBLE = re.compile(r"('[^']*'|`[^`]*`|(?:--|//)[^\n]*|/\*.*?\*/)|[\u200b\u2060\ufeff\x1a]", re.DOTALL)
_RESERVED = re.compile(
    "ALL|AND|AS|BETWEEN|CASE|CROSS|DISTINCT|ELSE|END|EXCEPT|FETCH|FOR|FROM|FULL|HAVING|IN|INNER|INTERSECT|IS|JOIN"
    "|LATERAL|LEFT|LIKE|LIMIT|MATCH_RECOGNIZE|NATURAL|NOT|OFFSET|ON|OR|OVER|RIGHT|SELECT|THEN|UNION|USING|WHEN"
    "|WHERE|WINDOW"
)
_REFUSED = re.compile(
    "GROUP BY|ORDER BY|HAVING|DISTINCT|LIMIT|OFFSET|FETCH|UNION|INTERSECT|EXCEPT|WINDOW|OVER|LATERAL"
    "|MATCH_RECOGNIZE|USING"
)
_OPERATORS: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "MOD", exp.DPipe: "CONCAT",
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.And: "AND", exp.Or: "OR", exp.Not: "NOT", exp.Neg: "NEGATIVE",
    exp.Like: "LIKE", exp.Between: "BETWEEN", exp.In: "IN", exp.Is: "IS", exp.SimilarTo: "SIMILAR TO",
}  # fmt: skip


class _FlinkTokenizer(Tokenizer):
    IDENTIFIERS: ClassVar[Any] = ["`"]
    IDENTIFIER_ESCAPES: ClassVar[Any] = ["`"]
    HEX_STRINGS: ClassVar[Any] = [("x'", "'"), ("X'", "'")]
    COMMENTS: ClassVar[Any] = ["--", "//", ("/*", "*/")]
    COMMANDS: ClassVar[Any] = set()
    NESTED_COMMENTS = False


class Reader(Parser):
    TERM: ClassVar[Any] = {TokenType.PLUS: exp.Add, TokenType.DASH: exp.Sub}
    FACTOR: ClassVar[Any] = {TokenType.STAR: exp.Mul, TokenType.SLASH: exp.Div, TokenType.MOD: exp.Mod}

    def __init__(self, text: str, place: Place, *, is_data: bool = False) -> None:
        super().__init__()
        if len(text) > MAX_QUERY_SIZE and not is_data:
            raise SyncError(
                f"This query or expression is longer than the limit of {MAX_QUERY_SIZE:,} characters.",
                "Shorten it, for instance by a lookup in place of a long list.",
                place,
            )
        self.sql, self._start = _INVISIBLE.sub(lambda found: found[1] or " ", text), place
        self._line_ends = [found.start() for found in re.finditer("\n", self.sql)]
        try:
            tokens = _FlinkTokenizer().tokenize(self.sql)
        except TokenError:
            raise SyncError("A quote or a comment in this query is not closed.", "Close it.", place) from None
        self.tokens = [token for token in tokens if token.token_type is not TokenType.HINT]
        while self.tokens and self.tokens[-1].token_type is TokenType.SEMICOLON:
            self.tokens.pop()

    def whole(self, read: Callable[[], T]) -> T:
        for before, token in itertools.pairwise(self.tokens):
            if token.token_type is TokenType.SELECT and before.token_type is TokenType.L_PAREN:
                raise SyncError("A subquery is not supported here.", SEE_DOCS, self.place_at(token.start))
        self._tokens, self._tokens_size, self._index = self.tokens, len(self.tokens), -1
        self._advance()
        try:
            result = read()
        except ParseError:
            raise self.unexpected("a value") from None
        except RecursionError:
            raise SyncError("This expression nests too deeply.", "Simplify it.", self._start) from None
        if self._curr:
            raise self.unexpected("the end")
        return result

    def place_at(self, offset: int) -> Place:
        start, lines = self._start, bisect.bisect_left(self._line_ends, offset)
        column = offset - self._line_ends[lines - 1] if lines else start.column + offset
        return Place(start.file, start.line + lines, column)

    @property
    def position(self) -> int:
        return self._index

    @property
    def here(self) -> Place:
        return self.place_at(self._curr.start if self._curr else len(self.sql.rstrip()))

    def word(self, ahead: int = 0) -> str:
        """Returns a keyword or symbol in upper case, and an empty string for a quoted token."""
        token = self.token(ahead)
        return token.text.upper() if token and token.token_type not in _QUOTED else ""

    def token(self, ahead: int = 0) -> Token | None:
        index = self._index + ahead
        return self.tokens[index] if index < len(self.tokens) else None

    def at(self, kind: TokenType, ahead: int = 0) -> bool:
        token = self.token(ahead)
        return token is not None and token.token_type is kind

    def take(self) -> str:
        if not self._curr:
            raise self.unexpected("more")
        self._advance()
        return self._prev.text

    def accept(self, *words: str) -> bool:
        found = all(self.word(ahead) == word for ahead, word in enumerate(words))
        if found:
            self._advance(len(words))
        return found

    def expect(self, *words: str) -> None:
        if not self.accept(*words):
            raise self.unexpected(" ".join(words))

    def one_of(self, *words: str) -> str:
        return self.take().upper() if self.word() in words else ""

    def at_name(self) -> bool:
        word = self.word()
        return self.at(TokenType.IDENTIFIER) or bool(
            re.fullmatch(r"(?!\d)[\w$]+", word) and not _RESERVED.fullmatch(word)
        )

    def name(self, *, after_dot: bool = False) -> str:
        if not self.at_name() and not (after_dot and self.word().isidentifier()):
            raise self.unexpected("a name")
        return self.take()

    def count(self) -> int:
        if not self.word().isdecimal() or len(self.word()) > 18:
            raise self.unexpected("a whole number")
        return int(self.take())

    def listed(self, read: Callable[[], T]) -> tuple[T, ...]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return tuple(items)

    def bracketed(self, read: Callable[[], T]) -> T:
        self.expect("(")
        inner = read()
        self.expect(")")
        return inner

    def unexpected(self, wanted: str) -> SyncError:
        if _REFUSED.fullmatch(word := " ".join(self.word().split())):
            what = "A window (OVER)" if word == "OVER" else word
            return SyncError(
                f"{what} is not supported: each row is worked out on its own.", SEE_DOCS, self.here
            )
        found = f"{self._curr.text:.40}" if self._curr else "the end"
        return SyncError(f"Expected {wanted} here, but found {found}.", SEE_DOCS, self.here)

    def value(self) -> Node:
        place = self.here
        return self._node(self._parse_disjunction(), place)

    def term(self) -> Node:
        """Parses a value, but stops before a comparison or IN."""
        place = self.here
        return self._node(self._parse_bitwise(), place)

    def operand(self) -> Node:
        raise NotImplementedError

    def _parse_type(self, *_: Any, **__: Any) -> Any:
        """sqlglot's own operands would follow other dialects' functions and types, and lose their places."""
        leaf = exp.Var(this="operand")
        leaf.meta["node"] = self.operand()
        return leaf

    def _node(self, tree: Any, place: Place) -> Node:
        if tree is None:
            raise self.unexpected("a value")
        if isinstance(tree, exp.Var) and "node" in tree.meta:
            node: Node = tree.meta["node"]
            return node
        if isinstance(tree, exp.Null):
            return Node("null", place)
        if isinstance(tree, exp.Boolean):
            return Node("boolean", place, words=(str(tree.this).upper(),))
        if isinstance(tree, exp.Escape) and isinstance(tree.this, exp.Like | exp.SimilarTo):
            like = self._node(tree.this, place)
            inner = like.arguments[0] if like.name == "NOT" else like
            inner = Node(inner.name, inner.place, inner.arguments, (tree.expression.name,))
            return Node("NOT", like.place, (inner,)) if like.name == "NOT" else inner
        if isinstance(tree, exp.Is) and isinstance(tree.expression, exp.JSON):
            if tree.expression.args.get("unique"):
                raise SyncError("IS JSON ... UNIQUE KEYS is not supported.", SEE_DOCS, place)
            shape = str(tree.expression.this or "VALUE").upper()
            test = Node("IS JSON", place, (self._node(tree.this, place),), (shape,))
            return Node("NOT", place, (test,)) if tree.args.get("negate") else test
        name = _OPERATORS.get(type(tree))
        if name is None or any(tree.args.get(key) for key in ("query", "field", "unnest")):
            words = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(tree).__name__)
            raise SyncError(f"The operator {words.upper()} is not supported in this form.", SEE_DOCS, place)
        if name in ("AND", "OR"):
            parts = list(tree.flatten())
        else:
            parts = [tree.args[key] for key in ("this", "expression", "low", "high") if tree.args.get(key)]
            parts += tree.expressions
        arguments = tuple(self._node(part, place) for part in parts)
        if name == "NEGATIVE" and arguments[0].name == "number" and arguments[0].words[0][0] != "-":
            return Node("number", place, words=("-" + arguments[0].words[0],))
        node = Node(name, arguments[0].place, arguments)
        if tree.args.get("symmetric"):
            swapped = Node(name, node.place, (arguments[0], arguments[2], arguments[1]))
            node = Node("OR", node.place, (node, swapped))
        return Node("NOT", node.place, (node,)) if tree.args.get("negate") else node
