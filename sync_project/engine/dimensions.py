"""Lookups in a table that the same script fills. That table has to get its rows first."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial

from sync_project.engine.ledger import Unit
from sync_project.model.query import DimensionReaders
from sync_project.model.reports import Phase
from sync_project.model.source import Source

_Label = tuple[str, str, str]


class SyncedDimensions:
    """Which of some units fill the dimension tables of which."""

    def __init__(self, units: Iterable[Unit]) -> None:
        units = list(units)
        wanted = {label for unit in units for label in _dimensions(unit)}
        self._fillers: dict[_Label, list[Unit]] = defaultdict(list)
        for unit in units if wanted else ():
            if unit.feed.label in wanted:
                self._fillers[unit.feed.label].append(unit)

    def fillers(self, unit: Unit) -> list[Unit]:
        """Those that go before it. Of units that look each other's tables up, none does."""
        labels = [label for label in _dimensions(unit) if label in self._fillers]
        return [
            filler
            for label in labels
            if not self._leads_to(label, unit.feed.label, set())
            for filler in self._fillers[label]
        ]

    def depth(self, unit: Unit) -> int:
        """Units have to be written in this order."""
        return 1 + max(map(self.depth, self.fillers(unit)), default=-1)

    def readers(self, unit: Unit) -> DimensionReaders:
        """Another connection would not see what the batch has written so far."""
        fillers = (self._fillers[label][0] for label in _dimensions(unit) if label in self._fillers)
        return {f.feed.label: partial(f.shared_target.lookup, f.feed.target_table) for f in fillers}

    def are_among(self, unit: Unit, copying: Collection[Unit]) -> bool:
        """Whether a dimension is being copied, and so lacks its latest rows."""
        return any(f.state.phase is Phase.COPYING and f in copying for f in self.fillers(unit))

    def lag_behind(self, unit: Unit, source: Source) -> bool:
        """Whether a dimension has yet to reach the start of the unit's copy. Rows that change later are replayed."""
        if unit.position is None or not (fillers := self.fillers(unit)):
            return False
        start = source.load_position(unit.position)
        positions = {filler.position for filler in fillers if filler.state.phase is Phase.FOLLOWING}
        return not all(source.load_position(position).covers(start) for position in positions if position)

    def _leads_to(self, label: _Label, goal: _Label, seen: set[_Label]) -> bool:
        seen.add(label)
        onward = {each for filler in self._fillers.get(label, ()) for each in _dimensions(filler)} - seen
        return label == goal or any(self._leads_to(each, goal, seen) for each in onward)


def _dimensions(unit: Unit) -> tuple[_Label, ...]:
    return unit.feed.query.dimensions if unit.feed.query else ()
