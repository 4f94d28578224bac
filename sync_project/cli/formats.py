"""A statement's result as a table, CSV or JSON."""

import csv
import json
import re
import sys
from enum import StrEnum
from typing import TYPE_CHECKING

from sync_project.cli.output import complain, counted, say

if TYPE_CHECKING:
    from sync_project.console.results import Cell, Result, Table

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_result(result: "Result", output: Format) -> None:
    """In CSV and JSON, standard output holds only rows."""
    from sync_project.console.results import Done

    if isinstance(result, Done):
        (say if output is Format.TABLE else complain)(result.message)
    elif output is Format.JSON:
        records = [dict(zip(result.columns, row, strict=True)) for row in result.rows]
        say(json.dumps(records, ensure_ascii=False))
    elif output is Format.CSV:
        csv.writer(sys.stdout).writerows([result.columns, *(map(_text, row) for row in result.rows)])
        sys.stdout.flush()
    else:
        _print_table(result)


def _print_table(result: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def shown(cell: "Cell") -> Text:
        return Text(_CONTROLS.sub(lambda found: repr(found[0])[1:-1], _text(cell)))

    table = Table(box=box.ASCII2)
    for name in result.columns:
        table.add_column(shown(name), overflow="fold")
    for row in result.rows:
        table.add_row(*map(shown, row))
    Console(width=None if sys.stdout.isatty() else 100_000).print(table)
    say(counted(len(result.rows), "row"))


def _text(cell: "Cell") -> str:
    return str(cell).lower() if isinstance(cell, bool) else "" if cell is None else str(cell)
