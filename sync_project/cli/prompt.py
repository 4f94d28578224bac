"""The prompt of `sql`."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from sync_project.cli.completion import NameCompleter
from sync_project.cli.output import complain, say
from sync_project.console import Console
from sync_project.console.storage import ignore_in_git
from sync_project.frontends.sql.tokens import TokenKind, tokenize
from sync_project.model.errors import SyncError

HELP = """End a statement with a semicolon. Tab completes names, and QUIT or Ctrl-D leaves.
  CREATE CATALOG name WITH (...);   DROP CATALOG name;   USE CATALOG name;   USE database;
  SHOW CATALOGS;   SHOW DATABASES;   SHOW TABLES;   DESCRIBE table;   CREATE, ALTER or DROP TABLE ...;"""

_COMMAND = re.compile(r"\s*(quit|exit|help)\s*;?\s*", re.IGNORECASE)
_PASSWORD = re.compile(r"password(?!'\s*=\s*'\$\{secret_values\.[\w.-]+\}'[^'])", re.IGNORECASE)


class _PasswordFreeHistory(FileHistory):
    """The arrow keys bring back all of this session. Only what is passed to `keep` reaches the file."""

    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / ".sync" / "sql_history"
        super().__init__(self._path)

    def store_string(self, string: str) -> None:
        pass

    def keep(self, text: str) -> None:
        """Call it only for text that ran. Text with a syntax error could hold a password anywhere."""
        if not _PASSWORD.search(text):
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                ignore_in_git(self._root, ".sync/")
                self._path.touch(0o600)
                super().store_string(text)


def run_prompt(console: Console, run: Callable[[str], None]) -> None:
    history = _PasswordFreeHistory(console.project.root)
    completer = NameCompleter(console)
    session = PromptSession[str](
        history=history,
        completer=completer,
        complete_while_typing=False,
        complete_in_thread=True,
        multiline=True,
        key_bindings=_enter_ends_statements(),
    )
    say(HELP)
    while True:
        where = ".".join(filter(None, (console.in_use.catalog, console.in_use.database)))
        try:
            text = session.prompt(f"{where or 'sql'}> ")
            if command := _COMMAND.fullmatch(text):
                if command[1].lower() != "help":
                    return
                say(HELP)
            elif text.strip():
                run(text)
                history.keep(text)
        except SyncError as error:
            complain(str(error))
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _enter_ends_statements() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter")
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if _is_complete(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return bindings


def _is_complete(text: str) -> bool:
    *tokens, last = tokenize(text)
    # After a missing quote, a semicolon shows the error instead of starting a new line.
    if last.kind is TokenKind.FAULT:
        return text.rstrip().endswith(";")
    ended = not tokens or (tokens[-1].kind, tokens[-1].text) == (TokenKind.SYMBOL, ";")
    return ended or bool(_COMMAND.fullmatch(text))
