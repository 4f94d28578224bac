"""The ranges after a turn's own, which helpers compare meanwhile.

A helper can only vouch for a range that is equal at first sight. Any other is left to a turn of the holder's,
which knows what the stream has yet to bring.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple
from itertools import pairwise

from sync_project.engine.audit.paced_sides import Cut, NeedsWholeError, RangeSides
from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import Digests
from sync_project.engine.compare.task_verdict import task_verdict
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.sharing.helpers import AbandonedError, Helpers
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.source import Source, TableReader
from sync_project.model.stored_schemas import Json


class SharedRanges:
    """One range for each helper, between `cuts`. `task` says whose they are."""

    def __init__(self, helpers: Helpers, takers: Sequence[str], task: Json, cuts: Sequence[Cut]) -> None:
        self._helpers, self._takers, self._task, self._cuts = helpers, takers, task, cuts
        self.start = cuts[0]
        self._answers: list[Future[Json | None]] = []

    @contextmanager
    def under_way(self, is_abandoned: Callable[[], bool]) -> Iterator[None]:
        """It ends when all have answered."""
        with ThreadPoolExecutor(len(self._takers), "audit") as pool:
            for helper, ends in zip(self._takers, pairwise(self._cuts), strict=False):
                work = self._task | {"range": [*map(astuple, ends)]}
                self._answers.append(pool.submit(self._ask, helper, work, is_abandoned))
            yield

    @property
    def rows_read(self) -> int:
        return sum(answer["rows"] for each in self._answers if (answer := each.result()))

    def equal(self) -> tuple[Cut, int]:
        """How far the ranges are equal with no gap, and their rows."""
        reached, rows = self.start, 0
        for end, each in zip(self._cuts[1:], self._answers, strict=True):
            if not ((answer := each.result()) and answer["equal"]):
                break
            reached, rows = end, rows + answer["rows"]
        return reached, rows

    def _ask(self, helper: str, work: Json, is_abandoned: Callable[[], bool]) -> Json | None:
        try:
            return self._helpers.ask(helper, work, is_abandoned)
        except AbandonedError:
            return None


class _FirstSight(RangeSides):
    def check_suspects(self, suspects: int, surplus: int, rows: int) -> None:
        if suspects:
            raise NeedsWholeError


class _NoProgress:
    def checkpoint(self) -> None:
        return None

    def catches_up(self) -> bool:
        return False


def compare_range(
    work: Json,
    comparison: Comparison,
    source: Source,
    reader: TableReader,
    target: SinkReader,
    digests: Digests,
) -> Json:
    """A helper's part. Unless the range is equal, a read may have broken off and spoiled its connection."""
    sides = _FirstSight(comparison, source, reader, target, *(Cut(*end) for end in work["range"]))
    try:
        blank = Verdict(comparison.mapping, "")
        equal = task_verdict(blank, comparison, source, lambda: sides, digests, _NoProgress()).passed
    except NeedsWholeError:
        equal = False
    return {"equal": equal, "rows": sides.rows}
