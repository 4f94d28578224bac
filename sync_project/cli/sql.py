"""`sql`: statements that take effect at once."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sync_project.cli.formats import Format, print_result
from sync_project.console.console import Console, check_console_statement
from sync_project.frontends.sql.parser import MAX_SCRIPT_SIZE, parse_script
from sync_project.frontends.sql.statements import Statement
from sync_project.planning import Project
from sync_project.planning.files import as_text, read_statements


def run_sql(project: Project, texts: Sequence[str], file: Path | None, output: Format) -> None:
    console = Console(project)

    def run(statements: Sequence[Statement]) -> None:
        for statement in statements:
            check_console_statement(statement)
        for statement in statements:
            print_result(console.execute(statement), output)

    if texts:
        names = [f"-e #{number}" for number in range(1, len(texts) + 1)] if texts[1:] else ["-e"]
        parsed = (parse_bytes(os.fsencode(text), name) for text, name in zip(texts, names, strict=True))
        run([statement for each in parsed for statement in each])
    elif file and str(file) != "-":
        run(read_statements(file, project.root))
    elif file or not sys.stdin.isatty():
        run(parse_bytes(sys.stdin.buffer.read(MAX_SCRIPT_SIZE + 1), "stdin"))
    else:
        from sync_project.cli.prompt import run_prompt

        run_prompt(console, lambda text: run(parse_bytes(os.fsencode(text), "input")))


def parse_bytes(content: bytes, name: str) -> list[Statement]:
    return parse_script(as_text(content, name), name)
