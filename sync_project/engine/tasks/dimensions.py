"""Lookups in a table that the same script fills. That table has to get its rows first."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial

from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.query import DimensionReaders
from sync_project.model.status import Phase

_Label = tuple[str, str, str]


class SyncedDimensions:
    """Which of some tasks fill the dimension tables of which."""

    def __init__(self, tasks: Iterable[TableTask]) -> None:
        tasks = list(tasks)
        wanted = {label for task in tasks for label in _dimensions(task)}
        self._fillers: dict[_Label, list[TableTask]] = defaultdict(list)
        for task in tasks if wanted else ():
            if task.mapping.label in wanted:
                self._fillers[task.mapping.label].append(task)

    def fillers(self, task: TableTask) -> list[TableTask]:
        """Those that go before it. Of tasks that look each other's tables up, none does."""
        labels = [label for label in _dimensions(task) if label in self._fillers]
        return [
            filler
            for label in labels
            if not self._leads_to(label, task.mapping.label, set())
            for filler in self._fillers[label]
        ]

    def depth(self, task: TableTask) -> int:
        """Tasks have to be written in this order."""
        return 1 + max(map(self.depth, self.fillers(task)), default=-1)

    def readers(self, task: TableTask) -> DimensionReaders:
        """Another connection would not see what the batch has written so far."""
        fillers = (self._fillers[label][0] for label in _dimensions(task) if label in self._fillers)
        return {f.mapping.label: partial(f.cache.sink.lookup, f.mapping.target_table) for f in fillers}

    def are_among(self, task: TableTask, copying: Collection[TableTask]) -> bool:
        """Whether a dimension is being copied or is delayed, and so lacks its latest rows."""
        return any(
            f.state.delay or (f.state.phase is Phase.COPYING and f in copying) for f in self.fillers(task)
        )

    def lag_behind(self, task: TableTask) -> bool:
        """Whether a dimension has yet to reach the start of the task's snapshot."""
        if not (fillers := self.fillers(task)) or (start := task.position) is None:
            return False
        positions = {filler.position for filler in fillers if filler.state.is_streaming}
        return not all(position.covers(start) for position in positions if position)

    def _leads_to(self, label: _Label, goal: _Label, seen: set[_Label]) -> bool:
        seen.add(label)
        further = {each for filler in self._fillers.get(label, ()) for each in _dimensions(filler)} - seen
        return label == goal or any(self._leads_to(each, goal, seen) for each in further)


def _dimensions(task: TableTask) -> tuple[_Label, ...]:
    return task.mapping.query.dimensions if task.mapping.query else ()
