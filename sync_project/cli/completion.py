"""What Tab offers at the prompt: keywords, and the names of catalogs, databases and tables."""

import re
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from sync_project.console import Console
from sync_project.frontends.sql.tokens import TokenKind, tokenize
from sync_project.model.errors import SyncError

_KEYWORDS = (
    *("ADD", "ALTER", "CATALOG", "CATALOGS", "COMMENT", "CREATE", "CURRENT", "DATABASE", "DATABASES"),
    *("DESCRIBE", "DROP", "ENFORCED", "EXISTS", "FROM", "IF", "KEY", "LIKE", "MODIFY", "NOT", "NULL"),
    *("PARTITIONED BY", "PRIMARY", "RENAME", "SET", "SHOW", "TABLE", "TABLES", "TO", "USE", "WITH"),
    *("BIGINT", "BOOLEAN", "BYTES", "DATE", "DECIMAL", "DOUBLE", "FLOAT", "INT", "SMALLINT", "STRING"),
    *("TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "TINYINT", "VARCHAR"),
)
_BEFORE_NAMES = {"CATALOG", "DESC", "DESCRIBE", "EXISTS", "FROM", "IN", "TABLE", "TO", "USE"}
_NAMES = (TokenKind.WORD, TokenKind.QUOTED_NAME)


class NameCompleter(Completer):
    def __init__(self, console: Console) -> None:
        self._console = console

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        *tokens, last = tokenize(text)
        typed = ""
        if last.kind is TokenKind.FAULT:
            if last.text != "open_name":
                return
            typed = text[last.start :]
        elif tokens and tokens[-1].kind is TokenKind.WORD and tokens[-1].end == len(text):
            typed = tokens.pop().text
        qualifiers: list[str] = []
        while len(tokens) > 1 and tokens[-1].text == "." and tokens[-2].kind in _NAMES:
            qualifiers.insert(0, tokens[-2].text)
            del tokens[-2:]
        wants_name = qualifiers or (tokens and tokens[-1].text.upper() in _BEFORE_NAMES)
        offers = {name: _quoted(name) for name in self._names(qualifiers)} if wants_name else {}
        keywords = {} if qualifiers or (offers and not typed) else {word: word for word in _KEYWORDS}
        for name, spelling in (offers | keywords).items():
            if name.lower().startswith(typed.removeprefix("`").lower()):
                yield Completion(spelling, -len(typed))

    def _names(self, qualifiers: list[str]) -> list[str]:
        names: list[str] = []
        with suppress(SyncError), self._console.scope() as scope:
            if not qualifiers:
                names += scope.catalogs.stored_names
                names += scope.connect(scope.catalog(None)).databases
            elif len(qualifiers) == 1 and (named := scope.catalogs.find(qualifiers[0])):
                names += scope.connect(named).databases
            catalog, database = scope.database(qualifiers)
            names += scope.connect(catalog).table_names(database)
        return [name for name in names if name.isprintable()]


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w$]+", name) else "`" + name.replace("`", "``") + "`"
