"""How a run reports: lines for logs and pipes, and bars as well on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sync_project.cli.output import counted, say, target_name
from sync_project.interfaces.plan import TableMapping
from sync_project.interfaces.reports import Observer, TableStatus

LINE_SECONDS = 10.0


def pace(rows: int, estimate: int, rate: float) -> str:
    if rate <= 0:
        return counted(rows, "row")
    left = f", {timedelta(seconds=round((estimate - rows) / rate))} left" if rows < estimate else ""
    return f"{counted(rows, 'row')}, {rate:,.0f}/s{left}"


class Reporter(Observer):
    """Reports on one sync in plain lines. Continuous progress is summarized every few seconds."""

    most_copied_lines = sys.maxsize

    def __init__(self, sync: str) -> None:
        self.sync = sync
        self.snapshots: dict[TableMapping, tuple[int, int]] = {}
        self.copied_tables = 0
        self.copied_rows = 0
        self.repeats = True
        self._last_notice = ""
        self._changed: dict[TableMapping, TableStatus] = {}
        self._summed_at = time.monotonic()
        self._summed_rows = 0

    def copying(self, mapping: TableMapping, rows: int, estimate: int) -> None:
        self.snapshots[mapping] = (rows, max(rows, estimate))

    def published(self, status: TableStatus) -> None:
        self.snapshots.pop(status.mapping, None)
        self.copied_tables += 1
        self.copied_rows += status.rows
        if self.copied_tables <= self.most_copied_lines:
            self.notice(f"Copied {target_name(status.mapping)}: {counted(status.rows, 'row')}.")

    def applied(self, status: TableStatus) -> None:
        self._changed[status.mapping] = status

    def happened(self, status: TableStatus, event: str) -> None:
        self.snapshots.pop(status.mapping, None)  # A snapshot that continues will be reported again.
        self.notice(f"{target_name(status.mapping)}: {event}")

    def parked(self, status: TableStatus) -> None:
        self.snapshots.pop(status.mapping, None)

    def interrupted(self) -> None:
        self.snapshots.clear()

    def notice(self, message: str) -> None:
        if self.repeats or message != self._last_notice:
            say(f"{self.sync}: {message}")
        self._last_notice = message

    def tick(self) -> None:
        elapsed = time.monotonic() - self._summed_at
        if elapsed < LINE_SECONDS:
            return
        rows, estimate = self.snapshot_totals()
        if self.snapshots:
            self.notice(f"Copying: {pace(rows, estimate, (rows - self._summed_rows) / elapsed)}.")
        if changes := self.take_changes():
            self.notice(changes)
        self._summed_at, self._summed_rows = time.monotonic(), rows

    def close(self) -> None:
        """Called when the run has ended."""

    def snapshot_totals(self) -> tuple[int, int]:
        """Returns the rows copied and the rows expected, over all the tables of this run."""
        rows = sum(rows for rows, _ in self.snapshots.values())
        estimate = sum(estimate for _, estimate in self.snapshots.values())
        return self.copied_rows + rows, self.copied_rows + estimate

    def take_changes(self) -> str:
        """Describes the changes applied since the last call, if there were any."""
        changed, self._changed = list(self._changed.values()), {}
        if not changed:
            return ""
        tables = target_name(changed[0].mapping) if len(changed) == 1 else counted(len(changed), "table")
        lags = [status.lag_seconds for status in changed if status.lag_seconds is not None]
        return f"Applied changes to {tables}" + (f", {max(lags):,.1f} s behind the source." if lags else ".")


@contextmanager
def reporters() -> Iterator[Callable[[str], Reporter]]:
    """Yields a function that makes a reporter from a sync's name."""
    if not sys.stdout.isatty():
        yield Reporter
        return
    from sync_project.cli.bars import BarReporter, Bars

    with Bars() as bars:
        yield lambda sync: BarReporter(sync, bars)
