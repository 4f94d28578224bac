"""Progress bars: one for each sync, and one for each of the few largest tables being copied."""

import heapq
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column
from rich.text import Text

from sync_project.cli.output import counted, target_name
from sync_project.cli.progress import Reporter, pace
from sync_project.interfaces.plan import TableMapping

TABLE_BARS = 4
REDRAW_SECONDS = 0.25


class _Bar(NamedTuple):
    """Rich forgets a bar's speed whenever its total changes, as estimates do, so we time it ourselves."""

    task: TaskID
    shown_at: float
    first_rows: int


class Bars(Progress):
    """The bottom of the terminal, shared by all syncs. Lines that are printed meanwhile go above it."""

    def __init__(self, console: Console | None = None) -> None:
        self.captions: dict[str, str] = {}
        name = Column(no_wrap=True, overflow="ellipsis", ratio=2)
        super().__init__(
            TextColumn("{task.description}", markup=False, table_column=name),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            TextColumn("{task.fields[pace]}", style="progress.remaining"),
            console=console or Console(soft_wrap=True, markup=False, highlight=False, emoji=False),
            refresh_per_second=1 / REDRAW_SECONDS,
            transient=True,
            expand=True,
            redirect_stderr=sys.stderr.isatty(),
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.make_tasks_table(sorted(self.tasks, key=lambda task: task.fields["order"]))
        for caption in list(self.captions.values()):
            yield Text(caption, no_wrap=True, overflow="ellipsis")


class BarReporter(Reporter):
    most_copied_lines = 20

    def __init__(self, sync: str, bars: Bars) -> None:
        super().__init__(sync)
        self._bars = bars
        self._tasks: dict[TableMapping | None, _Bar] = {}  # The key None is the whole sync.
        self._drawn_at = 0.0
        bars.captions[sync] = f"{sync}: Reading the source..."

    def copying(self, mapping: TableMapping, rows: int, estimate: int) -> None:
        super().copying(mapping, rows, estimate)
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._drawn_at >= REDRAW_SECONDS:
            self.draw()

    def draw(self) -> None:
        wanted: dict[TableMapping | None, tuple[str, int, int]] = {}
        if snapshots := self.snapshots:
            self._bars.captions.pop(self.sync, None)
            tables = counted(self.copied_tables + len(snapshots), "table")
            wanted[None] = (f"{self.sync}: {self.copied_tables:,} of {tables}", *self.snapshot_totals())
            started = (mapping for mapping, (rows, _) in snapshots.items() if rows)
            for mapping in heapq.nlargest(
                TABLE_BARS, started, key=lambda mapping: _display_priority(*snapshots[mapping])
            ):
                wanted[mapping] = (f"  {target_name(mapping)}", *snapshots[mapping])
        for key in self._tasks.keys() - wanted.keys():
            self._bars.remove_task(self._tasks.pop(key).task)
        now = time.monotonic()
        for key, (name, rows, estimate) in wanted.items():
            if key not in self._tasks:
                task = self._bars.add_task(name, order=(self.sync, key is not None), pace="")
                self._tasks[key] = _Bar(task, now, rows)
            bar = self._tasks[key]
            text = pace(rows, estimate, (rows - bar.first_rows) / max(now - bar.shown_at, REDRAW_SECONDS))
            self._bars.update(bar.task, description=name, completed=rows, total=estimate or None, pace=text)
        if changes := self.take_changes():
            self._bars.captions[self.sync] = f"{self.sync}: {time.strftime('%H:%M:%S')} {changes}"
        self._drawn_at = time.monotonic()

    def close(self) -> None:
        self.snapshots.clear()
        self.draw()
        self._bars.captions.pop(self.sync, None)


def _display_priority(rows: int, estimate: int) -> tuple[bool, int]:
    """A fully read table may wait long to be published, and must not hide tables that are still being read."""
    return rows < estimate, estimate
