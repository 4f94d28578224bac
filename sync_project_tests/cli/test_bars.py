import io
import re

from rich.console import Console

from sync_project.cli.bars import BarReporter, Bars
from sync_project.interfaces.reports import TableStatus
from sync_project.model.status import Phase
from sync_project_tests.cli.mappings import mapping


def test_a_thousand_tables_fit_a_few_lines_with_rate_and_time_left(capsys):
    console = Console(file=io.StringIO(), width=100)
    bars = Bars(console)
    reporter = BarReporter("[red]shop", bars)
    mappings = [mapping(f"shop.t{number}", f"public.t{number}") for number in range(1000)]
    for each in mappings[:500]:
        reporter.published(TableStatus(each, Phase.FOLLOWING, rows=10))
    for rows in (1, 50):
        for number, each in enumerate(mappings[500:]):
            reporter.copying(each, rows, 100 + number)
        reporter.draw()

    console.print(bars.get_renderable())
    whole, largest, *others = console.file.getvalue().splitlines()
    assert re.fullmatch(
        r"\[red\]shop: 500 of 1,000 tables .* 30,000 rows, [\d,]+/s, \d:\d\d:\d\d left *", whole
    )
    assert "dst.dw.t999" in largest
    assert len(others) == 3
    assert len(capsys.readouterr().out.splitlines()) == 20
